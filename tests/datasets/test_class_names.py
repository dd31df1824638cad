"""The positive class: by its words, by the user's choice, or as a guess that is called one."""

from dataclasses import replace

import pytest
from cohorts import feature_table

import vfml
from vfml import InputError, read_features


def labelled(case, control, seed=0, **options):
    table = feature_table(rows=1, columns=3, effect=1.5, seed=seed)
    return read_features(table.replace({"label": {"patient": case, "control": control}}), **options)


SETTLED = """nodules/typical dysphonic/euphonic affected/unaffected cancer/noncancer malade/sain krank/stimmgesund
    atypical/typical abnormal/normal enfermo/sano MTD/normophonic ALS/non-ALS benign/healthy malignant/benign
    LPR/without_LPR covid+/covid- ja/nein 1/-1 patient/student 患者/健康 not_healthy/healthy"""


@pytest.mark.parametrize("labels", SETTLED.split())
def test_words_settle_the_positive_class(labels):
    case, control = labels.split("/")
    cohort = labelled(case, control)
    assert (cohort.classes, cohort.notes) == ((control, case), ())


@pytest.mark.parametrize("labels", ["2/1", "B/A", "pre/post", "polyp/nodules", "untreated/treated"])
def test_a_guess_is_called_one(labels):
    case, control = labels.split("/")
    (note,) = labelled(case, control).notes
    assert "guess" in note
    assert "dataset.positive" in note
    assert labelled(case, control, positive=control).notes == ()


@pytest.fixture(scope="module")
def model():
    return vfml.Model.of(vfml.evaluate(labelled("patient", "control"), "lasso", permutations=0))


def test_validate_never_guesses(model, tmp_path):
    def auc(model, *labels, **options):
        return vfml.validate(model, labelled(*labels, seed=1, **options), permutations=0).metrics["auc"].value

    right = auc(model, "patient", "control")
    assert right > 0.8
    assert auc(model, "malade", "sain") == auc(model, "malade", "sain", positive="sain") == right
    assert auc(model, "1", "2", positive="1") == right
    with pytest.raises(InputError, match=r"dataset.positive=1 or dataset.positive=2"):
        auc(model, "1", "2")

    guessed = replace(model, classes=("A", "B"))
    assert auc(guessed, "b", "a") == right
    with pytest.raises(InputError, match="which of the model's"):
        auc(guessed, "patient", "control")
    replace(guessed, positive_given=True).save(tmp_path)
    assert auc(vfml.Model.load(tmp_path), "patient", "control") == right
    # The first release took 'typical' for the positive class, so its scores are high for the healthy.
    assert auc(replace(model, classes=("nodules", "typical")), "control", "patient") == right
