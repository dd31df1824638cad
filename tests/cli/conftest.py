import pytest
from cohorts import feature_table

from vfml.cli.main import main


@pytest.fixture
def vfml(tmp_path, capsys, monkeypatch):
    """Runs a command in this process, in an empty folder, and gives its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)

    def run(*words, status=0):
        try:
            main([*map(str, words), "engine.jobs=1"])
            found = 0
        except SystemExit as stop:
            found = stop.code
        printed = "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    return run


@pytest.fixture
def table(tmp_path):
    """The words that name a small table with an effect."""
    rows = feature_table(effect=1.5, rows=2)
    rows.assign(age=30 + rows["subject"].str[1:].astype(int), sex="f").to_csv(tmp_path / "table.csv", index=False)
    return "dataset=table", "dataset.path=table.csv", "cv.folds=4", "permutations=0"
