"""From the 629 Saarbrücken vowels to a tuned, calibrated report, with an empty feature cache and then a full one."""

from tempfile import TemporaryDirectory

from harness import command, data_folder, figure


def study(manifest, workspace, *more):
    path = data_folder() / "svd" / manifest
    return command("dataset=manifest", f"dataset.path={path}", "permutations=0", f"workspace={workspace}", *more)


if __name__ == "__main__":
    with TemporaryDirectory() as warm, TemporaryDirectory() as workspace:
        study("sentences.csv", warm)  # Compiles the kernels, which happens once per installation.
        seconds, megabytes = study("vowels.csv", workspace)
        figure("629 vowels to a report, empty feature cache", f"{seconds:.1f} s, {megabytes:.0f} MB", "13 s")
        figure("629 vowels to a report, cached features", f"{study('vowels.csv', workspace, 'seed=1')[0]:.1f} s")
