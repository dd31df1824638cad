import itertools

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit, log_softmax, logsumexp

from vfml.models.rbm import Layer, backpropagation, contrastive_divergence, pretrain

VISIBLE, HIDDEN = 5, 4
STATES = np.array(list(itertools.product([0.0, 1.0], repeat=HIDDEN)))


def unpack(flat):
    weights, hidden_bias, visible_bias = np.split(flat, [VISIBLE * HIDDEN, -VISIBLE])
    return weights.reshape(VISIBLE, HIDDEN), hidden_bias, visible_bias


def exact_loss(flat, data, gaussian):
    """Mean negative log-likelihood up to a constant, summing over all 16 hidden states."""
    weights, hidden_bias, visible_bias = unpack(flat)
    drive = visible_bias + STATES @ weights.T
    summed_out = (drive**2 / 2 if gaussian else np.logaddexp(0, drive)).sum(axis=1)
    log_partition = logsumexp(STATES @ hidden_bias + summed_out)
    return log_partition - logsumexp(data @ drive.T + STATES @ hidden_bias, axis=1).mean()


def two_clusters(rng, rows, gaussian):
    centres = rng.choice([-1.0, 1.0], (rows, 1)) * np.array([1, 1, -1, 1, -1])
    data = centres + rng.normal(size=(rows, VISIBLE))
    return (data if gaussian else data > 0).astype(np.float32)


@pytest.mark.parametrize("gaussian", [True, False])
def test_contrastive_divergence_agrees_with_the_enumerated_gradient(gaussian):
    rng = np.random.default_rng(0)
    flat = rng.normal(0, 0.5, VISIBLE * HIDDEN + HIDDEN + VISIBLE)
    data = two_clusters(rng, 50, gaussian)
    exact = approx_fprime(flat, exact_loss, 1e-6, data.astype(float), gaussian)
    weights, hidden_bias, visible_bias = (part.astype(np.float32) for part in unpack(flat))

    def estimate(gibbs_steps):
        gradients = contrastive_divergence(
            Layer(weights[None], hidden_bias[None, None]),
            visible_bias[None, None],
            np.tile(data, (1, 2000, 1)),
            gaussian=gaussian,
            gibbs_steps=gibbs_steps,
            rng=rng,
        )
        return np.concatenate([gradient.ravel() for gradient in gradients])

    error = np.linalg.norm(estimate(20) - exact) / np.linalg.norm(exact)
    one_step = estimate(1)
    cosine = one_step @ exact / np.linalg.norm(one_step) / np.linalg.norm(exact)
    print(f"CD-20 relative error {error:.4f}, CD-1 cosine {cosine:.4f}")
    assert error < 0.02
    assert cosine > 0.95


def test_pretraining_finds_the_direction_that_separates_two_clusters():
    rng = np.random.default_rng(0)
    layer = Layer.random(1, VISIBLE, HIDDEN, rng)
    batches = (two_clusters(rng, 32, gaussian=True)[None] for _ in range(600))
    pretrain([layer], batches, learning_rate=0.02, gibbs_steps=1, rng=rng)
    direction = np.linalg.svd(layer.weights[0])[0][:, 0]
    assert abs(direction @ [1, 1, -1, 1, -1]) / 5**0.5 > 0.98


def test_backpropagation_agrees_with_finite_differences():
    rng = np.random.default_rng(0)
    layers = [Layer.random(1, *shape, rng) for shape in [(4, 5), (5, 3), (3, 3)]]
    inputs = rng.normal(size=(1, 9, 4)).astype(np.float32)
    targets = np.eye(3, dtype=np.float32)[rng.integers(3, size=(1, 9))]
    arrays = [array[0] for layer in layers for array in (layer.weights, layer.bias)]

    def loss(flat):
        parts = np.split(flat, np.cumsum([array.size for array in arrays])[:-1])
        w1, b1, w2, b2, w3, b3 = (p.reshape(a.shape) for p, a in zip(parts, arrays, strict=True))
        logits = expit(expit(inputs[0] @ w1 + b1) @ w2 + b2) @ w3 + b3
        return -(log_softmax(logits, axis=1) * targets[0]).sum() / 9

    expected = approx_fprime(np.concatenate([a.ravel() for a in arrays], dtype=float), loss)
    found = np.concatenate([g.ravel() for g in backpropagation(layers, inputs, targets)])
    np.testing.assert_allclose(found, expected, atol=1e-5)
