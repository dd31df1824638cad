"""The entry point. It imports little, so that help and mistakes answer at once."""

import errno
import gc
import sys
from pkgutil import resolve_name

from vfml import __version__
from vfml.cli.arguments import Arguments, groups, parse
from vfml.errors import InputError

USAGE = """\
vfml {version}: machine-learning studies of voice disorders, validated by subject

  vfml experiment=lasso_nodules                     Run a study; on a simulated cohort until given a dataset
  vfml dataset=manifest dataset.path=cohort.xlsx    Study your recordings (columns path, subject, label)
  vfml dataset=table dataset.path=features.csv      Study ready features (columns subject, label, ...)
  vfml -m ... model=lasso,svm,rf                    Sweep over any comma-separated values
  vfml check dataset=...                            List a cohort's faults and confounders, without training
  vfml extract features=NAME input=FILE out=DIR     Measure a recording, a folder or a dataset
  vfml predict run=DIR input=FILE_OR_DIR out=DIR    Apply a finished run's model
  vfml validate run=DIR dataset=...                 Test a finished run's model on another cohort
  vfml leaderboard [out=DIR]                        Rank the workspace's runs
  vfml simulate dataset=NAME out=DIR                Write a simulated cohort as files with a manifest
  vfml log [run=DIR]                                Send finished runs to MLflow

Choices
{groups}

Common settings
  permutations=N (0 skips the test)   seed=N   by=sex   cv.folds=N   search.trials=N   engine.jobs=N
  workspace=DIR   out=DIR   dataset.subject=COLUMN   dataset.label=COLUMN   dataset.positive=LABEL

Options
  --config-dir DIR   Also take YAML files from DIR
  --cfg              Show the settings in force, and stop
"""
_SHOWN_FAULTS = 60


def start() -> None:
    """The program. Importing makes a million objects that stay alive, so the collector is kept from visiting them."""
    gc.set_threshold(100_000)
    try:
        main()
    finally:
        gc.freeze()


def main(argv: list[str] | None = None) -> None:
    """A user's mistake ends with a message and status 2, and no traceback."""
    try:
        _run(parse(sys.argv[1:] if argv is None else argv))
    except InputError as error:
        shown = InputError(*error.faults[:_SHOWN_FAULTS])
        more = f"\n  ... and {len(error.faults) - _SHOWN_FAULTS} more. For a cohort, `vfml check` lists all." * (
            shown.faults != error.faults
        )
        _fail(f"{shown}{more}", 2)
    except KeyboardInterrupt:
        _fail("interrupted. The same command resumes from the finished work.", 130)
    except MemoryError:
        _fail("out of memory. Use fewer engine.jobs, or a smaller cohort.", 1)
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space, and the same command resumes." if full else "Check the path and its permissions."
        _fail(f"{error}. {remedy}", 1)
    except ValueError as error:
        if type(error).__name__ != "InvalidParameterError":  # scikit-learn keeps this class private
            raise
        _fail(str(error), 2)


def _run(arguments: Arguments) -> None:
    if arguments.option == "help":
        choices = "\n".join(
            f"  {group + '=':<12}{', '.join(names)}" for group, names in groups(arguments.config_dir).items()
        )
        print(USAGE.format(version=__version__, groups=choices), end="")
    elif arguments.option == "version":
        print(f"vfml {__version__}")
    else:
        from vfml.cli.config import load

        members = [load(arguments, overrides) for overrides in arguments.members()]
        if arguments.option == "cfg":
            print("---\n".join(settings.yaml() for settings in members), end="")
        elif arguments.command == "run":
            resolve_name("vfml.cli.studies:run_studies")(members)
        else:
            resolve_name(f"vfml.cli.commands:{arguments.command}")(members[0])


def _fail(message: str, status: int) -> None:
    print(f"vfml: {message}", file=sys.stderr)
    sys.exit(status)
