"""The analyses of the high-speed video study: the paper's baselines, and what each class's kymograms look like."""

import timeit
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from vfml.evaluation.recipe import row_scores
from vfml.evaluation.result import Result
from vfml.features.base import Examples
from vfml.features.hsv import HsvFeatures, KymogramImages
from vfml.models.kymogram_cnn import KymogramCNN
from vfml.reporting.page import Plot, Section, Table
from vfml.reporting.style import new_figure
from vfml.search.tuning import Search
from vfml.signals.video.measures import KYMOGRAM_IMAGE_SHAPE

_EXAMPLES_PER_CLASS = 8


def baselines(result: Result) -> Section:
    """A decision tree, k-NN and a CNN on the study's own folds, with the time that each takes for one prediction."""
    depths = Search("grid", space={"max_depth": [2, 4, 8]})
    runs = {
        result.name: result,
        "decision tree": result.rerun(DecisionTreeClassifier(max_depth=4, min_samples_leaf=2), search=depths),
        "k-NN": result.rerun("knn", search="grid"),
    }
    text = [
        "All models share the folds, and each is tuned inside them; the CNN keeps its defaults. A time is that of the "
        "fitted model for one recording on this machine. It leaves out tracing the video, which takes far longer."
    ]
    images = _images(result.examples)
    if images is not None and find_spec("torch"):
        runs["CNN on kymograms"] = result.rerun(KymogramCNN(), examples=images, search="none", select=())
    else:
        text.append("The CNN is left out: it needs videos (features=hsv) and the extra 'torch'.")
    shown = {"auc": "AUC", "balanced_accuracy": "balanced accuracy"}
    rows = [
        {"model": name}
        | {label: str(run.metrics[key]) for key, label in shown.items()}
        | {"ms per prediction": 1000 * _seconds_per_prediction(run)}
        for name, run in runs.items()
    ]
    figures = {name: {key: run.metrics[key] for key in shown} for name, run in runs.items()}
    table = Table(pd.DataFrame(rows), "Subject-level scores with 95% intervals.", "baselines")
    return Section("Beside the paper's baselines", [*text, table], {"baselines": figures})


def kymograms(result: Result) -> Section | None:
    """The middle kymogram of the first few videos of each class."""
    images = _images(result.examples)
    if images is None:
        return None
    cohort = images.cohort
    figure, grid = new_figure(9.0, 1.5 * len(cohort.classes), len(cohort.classes), _EXAMPLES_PER_CLASS, squeeze=False)
    for row, label in zip(grid, cohort.classes, strict=True):
        ids = cohort.recordings.index[cohort.recordings["label"] == label]
        for axes in row:
            axes.set(xticks=[], yticks=[], frame_on=False)
        for axes, id_ in zip(row, ids, strict=False):
            image = images.features.loc[id_].to_numpy().reshape(KYMOGRAM_IMAGE_SHAPE)[1]
            axes.imshow(image, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
            axes.set_title(cohort.recordings["subject"][id_][:14], fontsize=8)
        row[0].set_ylabel(label)
    caption = "Two cycles at the middle of the glottis, time running down, scaled to one pitch and one glottal length."
    return Section("Kymograms by class", [Plot(figure, caption, "kymograms_by_class")])


def _images(examples: Examples) -> Examples | None:
    """The same recordings as kymogram images, which measuring has already made."""
    if not isinstance(examples.extractor, HsvFeatures):
        return None
    extractor = KymogramImages(**vars(examples.extractor))
    tables = extractor.assemble(examples.measured, examples.cohort)
    pixels = pd.concat([tables[id_] for id_ in examples.features.index]).set_axis(examples.features.index)
    return replace(examples, features=pixels, extractor=extractor)


def _seconds_per_prediction(run: Result) -> float:
    steps, row = run.nested.fitted_steps(run.folds[:1], run.fits.chosen[0]), run.nested.X[:1]
    return float(np.median(timeit.repeat(lambda: row_scores(steps, row, "mean"), number=1, repeat=50)))
