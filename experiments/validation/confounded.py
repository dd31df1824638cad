"""Simulated cohorts whose features know a covariate. With ``effect=0`` they know nothing else about the label."""

import numpy as np
import pandas as pd
from scipy.special import expit

FEATURES, CONFOUNDED, SHIFTED = 20, slice(0, 8), slice(10, 14)


def older(random, sick, years=14):
    age = (random.normal(50, 10, len(sick)) + years * sick).round()
    return {"age": age}, (age - 55) / 12


def young_and_old(random, sick):
    extreme = random.choice([-1, 1], len(sick)) * random.uniform(8, 25, len(sick))
    from_middle = np.where(sick, extreme, random.uniform(-14, 14, len(sick))).round()
    return {"age": 50 + from_middle}, np.abs(from_middle) / 7


def device(random, sick):
    on_first = random.random(len(sick)) < np.where(sick, 0.8, 0.2)
    return {"device": np.where(on_first, "A", "B")}, 1.5 * on_first


def old_women_young_men(random, sick):
    """Neither age nor sex tells anything alone."""
    marked, female = random.random(len(sick)) < np.where(sick, 0.85, 0.15), random.random(len(sick)) < 0.5
    age = np.where(marked == female, random.integers(54, 80, len(sick)), random.integers(20, 54, len(sick)))
    return {"age": age, "sex": np.where(female, "f", "m")}, 1.5 * marked


def many_sites(random, sick):
    """About six subjects a site. Each site has its own share of patients, and its own sound."""
    count = len(sick) // 6
    share = expit(random.normal(0, 2, count))
    site = [random.choice(count, p=odds / odds.sum()) for odds in np.where(sick[:, None], share, 1 - share)]
    return {"device": [f"site {number}" for number in site]}, random.normal(0, 1, count)[site]


KINDS = {
    "age": older,
    "mild_age": lambda random, sick: older(random, sick, years=6),
    "young_and_old": young_and_old,
    "device": device,
    "device_alone": device,
    "old_women_young_men": old_women_young_men,
    "many_sites": many_sites,
    "unrelated": lambda random, sick: older(random, sick, years=0),
}


def cohort(kind, subjects, effect=0.0, seed=0):
    """A table of one row per subject. ``effect`` moves four of the patients' features that know no covariate."""
    random = np.random.default_rng([seed, subjects, list(KINDS).index(kind)])
    sick = np.arange(subjects) % 2 == 1
    known = {"sex": random.choice(["f", "m"], subjects), "age": random.normal(50, 10, subjects).round()}
    confounders, trace = KINDS[kind](random, sick)
    values = random.normal(size=(subjects, FEATURES))
    values[:, CONFOUNDED] += trace[:, None]
    values[:, SHIFTED] += effect * sick[:, None]
    people = {"subject": [f"p{number}x" for number in range(subjects)], "label": np.where(sick, "patient", "control")}
    known = confounders if kind == "device_alone" else known | confounders
    return pd.DataFrame(people | known).assign(simulated=True).join(pd.DataFrame(values).add_prefix("x"))
