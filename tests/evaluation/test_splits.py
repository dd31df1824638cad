import numpy as np
import pytest
from cohorts import feature_table
from hypothesis import given
from hypothesis import strategies as st

import vfml
from vfml.evaluation.permutation import Shuffler
from vfml.evaluation.units import Units


def units_of(table, by=None):
    return Units.of(vfml.extract(vfml.read_features(table)), by)


def design(kind, cases, controls, seed):
    table = feature_table(cases, controls, rows=3, columns=3, paired=kind == "paired", seed=seed)
    number = table["subject"].str[1:].astype(int)
    if kind == "three":
        table.loc[: 3 * 4 - 1, "label"] = "other"
    if kind == "changing":
        table["session"] = np.arange(len(table)) % 3
        table["label"] = np.random.default_rng(seed).choice(["ill", "well"], len(table))
        table = table[(number % 2 == 0) | (table["session"] < 2)]
    return table.assign(sex=np.where(table.index // 3 % 2, "f", "m"))


KINDS = st.sampled_from(["plain", "paired", "three", "changing", "by"])


@given(
    KINDS,
    st.sampled_from(["auto", "loso", "leave_pair_out", "kfold"]),
    st.integers(9, 16),
    st.integers(9, 25),
    st.integers(0, 99),
)
def test_groups_stay_whole_and_training_counts_stay_constant(kind, scheme, cases, controls, seed):
    units = units_of(design(kind, cases, controls, seed), "sex" if kind == "by" else None)
    folds = vfml.CV(scheme, repeats=2).split(units, units.y, seed)
    classes = np.eye(len(units.classes))[units.y]
    assert (folds.test.sum(axis=0) == 2).all()
    for k in range(len(folds)):
        assert not set(units.group[folds.test[k]]) & set(units.group[folds.train[k]])
        assert (folds.inner_test[k].sum(axis=0) == folds.train[k]).all()
        assert np.ptp(folds.inner_train[k] @ classes, axis=0).max() == 0
        for train, test in zip(folds.inner_train[k], folds.inner_test[k], strict=True):
            assert not set(units.group[train]) & set(units.group[test])
            assert not (train & ~folds.train[k]).any()
        alike = (folds.repeat == folds.repeat[k]) & (folds.stratum == folds.stratum[k])
        assert np.ptp(folds.train[alike] @ classes, axis=0).max() == 0
        mass = units.training_weights(folds.train[alike], units.y) @ np.repeat(classes, units.sizes, axis=0)
        assert np.ptp(mass, axis=0).max() < 1e-3


@given(KINDS, st.integers(0, 99))
def test_permutations_keep_the_design(kind, seed):
    units = units_of(design(kind, 10, 12, seed), "sex" if kind == "by" else None)
    drawn = [Shuffler(units).draw(seed, index) for index in range(5)]
    block = units.stratum if kind != "paired" else np.where(np.bincount(units.group)[units.group] > 1, units.group, -1)
    assert any((y != units.y).any() for y in drawn)
    for y in drawn:
        assert sorted(zip(block, y, strict=True)) == sorted(zip(block, units.y, strict=True))
        assert sorted(np.bincount(units.subject, y)) == sorted(np.bincount(units.subject, units.y))


@pytest.mark.parametrize(
    ("size", "paired", "expected"),
    [
        (10, True, ("leave_pair_out", 10)),
        (50, False, ("loso", 100)),
        (51, False, ("kfold", 10)),
        (51, True, ("leave_pair_out", 51)),
    ],
)
def test_auto(size, paired, expected):
    cv = vfml.CV().resolve(units_of(feature_table(size, size, rows=1, paired=paired)))
    assert (cv.scheme, cv.folds) == expected


def test_one_twin_pair_does_not_make_a_matched_design():
    table = feature_table(60, 60, rows=1).assign(pair=["twins", "twins", *[""] * 118])
    cv = vfml.CV().resolve(units_of(table))
    assert (cv.scheme, cv.folds) == ("kfold", 10)


def test_a_whole_device_is_held_out_with_everyone_who_used_it():
    table = feature_table(15, 15, rows=2, effect=2).assign(
        device=lambda rows: np.array(list("ABC"))[rows.index // 2 % 3]
    )
    table.loc[0, "device"] = "B"  # this subject was recorded on two
    cv = vfml.CV("leave_group_out", group="Device")
    result = vfml.evaluate(table, "lasso", cv=cv, permutations=19, engine=vfml.Engine(1))
    device, subject = (result.units.table[name].to_numpy() for name in ("device", "subject"))
    assert [set(device[test]) for test in result.folds.test] == [{"A"}, {"B"}, {"C"}]
    for train, test in zip(result.folds.train, result.folds.test, strict=True):
        assert not set(device[train]) & set(device[test]) and not set(subject[train]) & set(subject[test])
    assert np.ptp(result.folds.train @ np.eye(2)[result.units.y], axis=0).max() == 0
    assert result.finding == "voice"
    with pytest.raises(vfml.InputError, match="subjects of more than one device"):
        vfml.evaluate(table.assign(device=table["label"]), cv=cv)


def test_a_tiny_class_is_named():
    with pytest.raises(vfml.InputError, match="'patient' of 'table' has 2 usable"):
        units_of(feature_table(2, 10))
