"""A deep belief network: stacked RBMs, pre-trained one by one, then fine-tuned as a classifier."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted, validate_data

from vfml.errors import InputError
from vfml.models import rbm
from vfml.models.batch import Batch, check_training
from vfml.models.logits import LogitClassifier
from vfml.models.resampling import balance_classes, draw_by_weight
from vfml.search.space import Space

EPOCH_ROWS = (128, 4096)
"""An epoch draws as many rows as there are to train on, within these limits."""

_LIMITS = {
    "units": (1, 4096),
    "layers": (1, 8),
    "pretrain_epochs": (0, 10_000),
    "epochs": (1, 10_000),
    "batch_size": (1, 4096),
    "gibbs_steps": (1, 1000),
    "pretrain_rate": (1e-8, 1.0),
    "learning_rate": (1e-8, 1.0),
    "weight_decay": (0.0, 100.0),
}
# A stack larger than this no longer fits the processor's cache, and trains slower than its halves.
_STACK_WEIGHTS = 100_000
_STACK_CELLS = 20_000_000  # each member may hold its own scaled copy of the matrix


class DBN(LogitClassifier):
    """A Gaussian-Bernoulli RBM under Bernoulli RBMs, with a softmax on top (Hinton and colleagues, 2006).

    The first hidden layer has ``units`` units, and each further one half as many. Each RBM gets ``pretrain_epochs`` of
    contrastive divergence; with 0 the network is a plain sigmoid perceptron. Then ``epochs`` of backpropagation train
    the whole. Classes are drawn equally often, and rows in proportion to their weights. Inputs should be
    standardised.

    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> DBN().fit(X, X[:, 0] > 0).predict([[2, 0, 0, 0], [-2, 0, 0, 0]])
    array([ True, False])
    """

    description: ClassVar[str] = "deep belief network"
    search_space: ClassVar[Space] = {
        "units": {"low": 16, "high": 128, "log": True},
        "layers": {"low": 1, "high": 3},
        "pretrain_rate": {"low": 0.001, "high": 0.03, "log": True},
        "learning_rate": {"low": 0.001, "high": 0.03, "log": True},
        "weight_decay": {"low": 0.03, "high": 3.0, "log": True},
    }

    def __init__(
        self,
        *,
        units: int = 64,
        layers: int = 2,
        pretrain_epochs: int = 10,
        pretrain_rate: float = 0.005,
        gibbs_steps: int = 1,
        epochs: int = 20,
        learning_rate: float = 0.01,
        weight_decay: float = 0.3,
        batch_size: int = 32,
        random_state: int | None = 0,
    ) -> None:
        self.units = units
        self.layers = layers
        self.pretrain_epochs = pretrain_epochs
        self.pretrain_rate = pretrain_rate
        self.gibbs_steps = gibbs_steps
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        X, labels, weights = check_training(self, X, y, sample_weight)
        self._check_settings()
        inputs = _squash(X)
        layers = self._train(lambda rows: inputs[rows], X.shape[1], labels, weights[None])
        self.coefs_ = [layer.weights[0] for layer in layers]
        self.intercepts_ = [layer.bias[0] for layer in layers]
        return self

    def fit_many(self, X: np.ndarray) -> "_Folds":
        """Train many folds' networks as stacks; see ``vfml.models.batch``."""
        return _Folds(self, X)

    def _logits(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        layers = [rbm.Layer(*arrays) for arrays in zip(self.coefs_, self.intercepts_, strict=True)]
        return _forward(layers, validate_data(self, X, reset=False))

    def _check_settings(self) -> None:
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name)
            kind, types = ("whole number", (int, np.integer)) if isinstance(low, int) else ("number", (int, float))
            if not (isinstance(value, types) and low <= value <= high):
                raise InputError(f"model.{name} is {value!r}. Give a {kind} from {low:g} to {high:g}.")

    def _steps_per_epoch(self, weights: np.ndarray) -> np.ndarray:
        return -(-np.clip(np.count_nonzero(weights, axis=1), *EPOCH_ROWS) // self.batch_size)

    def _train(
        self, inputs: Callable[[np.ndarray], np.ndarray], columns: int, labels: np.ndarray, weights: np.ndarray
    ) -> list[rbm.Layer]:
        """One network for each row of ``weights``, all with equally long epochs.

        ``inputs`` turns row numbers (stack, batch) into what each member sees of them, (stack, batch, columns).
        """
        # Separate streams, so that with and without pre-training share their start and their fine-tuning batches.
        start, unsupervised, supervised = np.random.default_rng(self.random_state).spawn(3)
        count = int(self._steps_per_epoch(weights)[0]) * self.batch_size
        weights = balance_classes(weights, labels)

        def batches(epochs: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
            for _ in range(epochs):
                offset = rng.uniform(0, 0.999)
                rows = np.stack([draw_by_weight(member, count, offset) for member in weights])
                yield from rows[:, rng.permutation(count)].reshape(len(rows), -1, self.batch_size).swapaxes(0, 1)

        widths = [columns, *(max(self.units >> depth, min(self.units, 4)) for depth in range(self.layers))]
        layers = [rbm.Layer.random(len(weights), *shape, start) for shape in pairwise(widths)]
        for depth in range(self.layers):
            rbm.pretrain(
                layers[: depth + 1],
                map(inputs, batches(self.pretrain_epochs, unsupervised)),
                learning_rate=self.pretrain_rate,
                gibbs_steps=self.gibbs_steps,
                rng=unsupervised,
            )
        targets = np.eye(max(labels.max() + 1, 2), dtype=np.float32)
        layers.append(rbm.Layer.random(len(weights), widths[-1], len(targets), start))
        layers[-1].weights[:] = 0  # every fold starts at even odds, so that their scores can be pooled
        rbm.fine_tune(
            layers,
            ((inputs(rows), targets[labels[rows]]) for rows in batches(self.epochs, supervised)),
            steps=self.epochs * count // self.batch_size,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
        )
        return layers


@dataclass(frozen=True, eq=False)
class _Folds:
    network: DBN
    X: np.ndarray
    threads = False
    folds_at_once = 5

    def decide(self, batch: Batch, candidates: list[Mapping[str, Any]]) -> np.ndarray:
        decisions = np.zeros((len(candidates), *batch.weights.shape))
        for candidate, out in zip(candidates, decisions, strict=True):
            network = clone(self.network).set_params(**candidate)
            network._check_settings()
            steps = network._steps_per_epoch(batch.weights)
            size = (self.X.shape[1] + network.units // 2) * network.units
            room = max(1, min(_STACK_WEIGHTS // size, _STACK_CELLS // self.X.size))
            for length in np.unique(steps):
                alike = np.flatnonzero(steps == length)
                for fits in np.array_split(alike, -(-len(alike) // room)):
                    self._decide_stack(network, batch, fits, out)
        return decisions

    def _decide_stack(self, network: DBN, batch: Batch, fits: np.ndarray, out: np.ndarray) -> None:
        folds, view = np.unique(batch.fold[fits], return_inverse=True)
        tables = np.stack([_squash(batch.scaling.apply(self.X, fold)) for fold in folds])
        stack = network._train(
            lambda rows: tables[view[:, None], rows], self.X.shape[1], batch.y.astype(int), batch.weights[fits]
        )
        for member, fit in enumerate(fits):
            layers = [rbm.Layer(layer.weights[member], layer.bias[member]) for layer in stack]
            logits = _forward(layers, batch.scaling.apply(self.X[batch.tested[fit]], batch.fold[fit]))
            out[fit, batch.tested[fit]] = logits[:, 1] - logits[:, 0]


def _squash(values: np.ndarray) -> np.ndarray:
    """Nearly linear within 2 SD, logarithmic beyond: Gaussian units cannot model a rough voice 20 SD out."""
    return 3 * np.arcsinh(values.astype(np.float32) / 3)


def _forward(layers: list[rbm.Layer], X: np.ndarray) -> np.ndarray:
    # In double precision, so that a row's score does not depend on the rows beside it.
    return layers[-1].linear(rbm.activations(layers[:-1], _squash(X).astype(float))[-1])
