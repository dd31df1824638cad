import pandas as pd
import pytest
from cohorts import feature_table

from vfml import InputError, read_features


@pytest.fixture(scope="module")
def cohort():
    return read_features(feature_table(3, 5, rows=2))


def test_a_mask_picks_what_its_ids_pick(cohort):
    patients = cohort.recordings["label"] == "patient"
    ids = patients.index[patients]
    for choice in (ids, set(ids), patients, patients[::-1], patients.to_numpy(), patients.tolist()):
        part = cohort.subset(choice)
        assert part.recordings.index.equals(ids)
        assert part.table.equals(cohort.table[patients])
    assert cohort.subset([]).recordings.empty


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (["row0", "s1"], "no recording 's1'"),
        ([0, 1], "no recording 0"),
        ([True, False], "2 values"),
        (pd.Series([True] * 16), "not indexed by recording id"),
    ],
)
def test_a_choice_that_does_not_fit_is_refused(cohort, choice, message):
    with pytest.raises(InputError, match=message):
        cohort.subset(choice)


def test_the_notebook_view_is_short_and_escaped():
    cohort = read_features(feature_table(50, 50).replace({"patient": "<b>ill</b>"}).assign(**{"<i>": "<script>"}))
    assert repr(cohort) == "<Cohort 'table': 400 recordings, 100 subjects (50 'control', 50 '<b>ill</b>'), 8 features>"
    view = cohort._repr_html_()
    assert "&lt;script&gt;" in view
    assert not any(tag in view for tag in ("<b>", "<i>", "<script>"))
    assert len(view) < 5000
