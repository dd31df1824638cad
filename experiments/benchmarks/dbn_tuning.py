"""Tuning a deep belief network: our stacks of folds beside learnergy in a loop, on one thread each.

Both score the same candidates (layer widths, epochs, batch size) on the same 5 x 3 inner folds of a simulated table of
300 rows and 88 columns. learnergy only pre-trains, so its fine-tuning is a plain torch loop with no data loader.
"""

import numpy as np
import torch
from harness import compare, figure, seconds
from learnergy.models.deep import DBN as LearnergyDBN
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from vfml.models.batch import Batch, Moments
from vfml.models.dbn import DBN

CANDIDATES = [{"units": 32, "layers": 1}, {"units": 64, "layers": 2}, {"units": 128, "layers": 3}]
PRETRAIN_EPOCHS, EPOCHS, BATCH_SIZE = 10, 20, 32

rng = np.random.default_rng(0)
causes = rng.normal(size=(300, 8))
X = causes @ rng.normal(size=(8, 88)) + 2 * rng.normal(size=(300, 88))
y = (causes[:, 0] + causes[:, 1] + rng.normal(size=300) > 0).astype(int)
outer = np.arange(300) % 5 != np.arange(5)[:, None]
fold = np.repeat(np.arange(5), 3)
tested = outer[fold] & (np.arange(300) // 5 % 3 == np.tile(np.arange(3), 5)[:, None])
trained = outer[fold] & ~tested
scaling = Moments(X).scaling(outer.astype(np.float32))
scores = {}


def ours():
    batch = Batch(y, trained.astype(np.float32), tested, fold, scaling, fold)
    network = DBN(pretrain_epochs=PRETRAIN_EPOCHS, epochs=EPOCHS, batch_size=BATCH_SIZE)
    scores["ours"] = network.fit_many(X).decide(batch, CANDIDATES)


def peer_fit(inputs, labels, widths):
    depth = len(widths)
    stack = LearnergyDBN(
        ("gaussian",) + ("bernoulli",) * (depth - 1),
        inputs.shape[1],
        widths,
        steps=(1,) * depth,
        learning_rate=(0.01,) * depth,
        momentum=(0.0,) * depth,
        decay=(0.0,) * depth,
        temperature=(1.0,) * depth,
        normalize=False,
        input_normalize=False,
    )
    stack.fit(torch.utils.data.TensorDataset(inputs, labels), BATCH_SIZE, (PRETRAIN_EPOCHS,) * depth)
    network = torch.nn.Sequential(stack, torch.nn.Linear(widths[-1], 2))
    optimiser = torch.optim.AdamW(network.parameters(), 0.01)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(inputs)).split(BATCH_SIZE):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(inputs[rows]), labels[rows]).backward()
            optimiser.step()
    return network


def peer():
    scores["peer"] = np.zeros((len(CANDIDATES), *tested.shape))
    for candidate, out in zip(CANDIDATES, scores["peer"], strict=True):
        widths = tuple(candidate["units"] >> depth for depth in range(candidate["layers"]))
        for fit, rows in enumerate(trained):
            inputs = torch.tensor(scaling.apply(X, fold[fit]), dtype=torch.float32)
            logits = peer_fit(inputs[rows], torch.tensor(y[rows]), widths)(inputs).detach().numpy()
            out[fit] = logits[:, 1] - logits[:, 0]


def best_auc(decisions):
    by_fit = [[roc_auc_score(y[own], row[own]) for row, own in zip(fits, tested, strict=True)] for fits in decisions]
    return np.mean(by_fit, axis=1).max()


torch.set_num_threads(1)
torch.manual_seed(0)
peer_fit(torch.randn(32, 88), torch.arange(32) % 2, (8,))  # torch loads much of itself on first use
with threadpool_limits(1):
    ours_s, peer_s = seconds(ours, repeats=2), seconds(peer, repeats=1, warm=False)
compare(f"DBN tuning, {len(CANDIDATES)} candidates x 15 inner folds", ours_s, "learnergy", peer_s, "3x")
rates = (60 * len(CANDIDATES) / taken for taken in (ours_s, peer_s))
figure("DBN candidates a minute", "{:.0f}; learnergy {:.0f}".format(*rates))
figure("Best inner AUC of those", f"{best_auc(scores['ours']):.3f}; learnergy {best_auc(scores['peer']):.3f}")
