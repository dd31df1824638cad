"""A small convolutional classifier of kymogram images."""

from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from vfml.device import torch_device
from vfml.errors import InputError, require_extra, require_number
from vfml.models.base import LogitClassifier, check_training
from vfml.signals.arrays import Floats
from vfml.signals.video.measures import KYMOGRAM_IMAGE_SHAPE

_BATCH_IMAGES = 16
_WARM_UP_STEPS = 10
_GREY_MIDDLE, _GREY_SPREAD = 160, 50  # bring grey levels to about 0 +- 1


class KymogramCNN(LogitClassifier):
    """Three strided convolutions, a mean over time, and a linear layer. Its rows come from `features=kymogram`.

    Training mirrors the images and shifts them in time, since neither side nor phase says anything of the disorder.
    The fitted weights are plain arrays.
    """

    description: ClassVar[str] = "convolutional network on kymogram images"
    standardize: ClassVar[bool] = False
    needs_features: ClassVar = ("kymogram",)

    def __init__(
        self, *, width: int = 8, steps: int = 150, learning_rate: float = 0.01, random_state: int | None = 0
    ) -> None:
        self.width = width
        self.steps = steps
        self.learning_rate = learning_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to flattened images ``X`` (rows, pixels) of the classes ``y``."""
        X, labels, weights = check_training(self, X, y, sample_weight)
        require_number("model.width", self.width, at_least=1, whole=True)
        require_number("model.steps", self.steps, at_least=1, whole=True)
        require_number("model.learning_rate", self.learning_rate, above=0)
        images = _images(X)
        import torch

        from vfml.models.glottis_net import single_threaded_workers

        rng = np.random.default_rng(self.random_state)
        sections, rows, columns = KYMOGRAM_IMAGE_SHAPE
        channels = (sections, self.width, 2 * self.width, 2 * self.width)
        kernels = [(outputs, inputs, 4, 4) for inputs, outputs in pairwise(channels)]
        linear = (len(self.classes_), channels[-1] * columns // 8)  # each convolution halves the columns
        layers = []  # each layer's weights, then its bias
        for shape in [*kernels, linear]:
            for array in (rng.normal(0, np.prod(shape[1:]) ** -0.5, shape), np.zeros(shape[0])):
                layers.append(torch.tensor(array, dtype=torch.float32, device=images.device, requires_grad=True))
        optimiser = torch.optim.AdamW(layers, weight_decay=0.1, fused=True)
        targets = torch.as_tensor(labels, device=images.device)
        with single_threaded_workers(1):  # so that the weights do not depend on the number of cores
            for step in range(self.steps):
                drawn = rng.choice(len(X), _BATCH_IMAGES, p=weights / weights.sum())
                batch = images[drawn].roll(int(rng.integers(rows)), dims=2)
                batch[::2] = batch[::2].flip(dims=[3])
                schedule = min((step + 1) / _WARM_UP_STEPS, 1 - step / self.steps)
                optimiser.param_groups[0]["lr"] = self.learning_rate * schedule
                optimiser.zero_grad()
                loss = torch.nn.functional.cross_entropy(_forward(layers, batch), targets[drawn], label_smoothing=0.05)
                loss.backward()
                optimiser.step()
        self.layers_ = [layer.detach().cpu().numpy() for layer in layers]
        return self

    def _logits(self, X: Floats) -> Floats:
        images = _images(X)
        return _forward([images.new_tensor(layer) for layer in self.layers_], images).cpu().double().numpy()


def _images(X: Floats) -> Any:
    """A tensor (images, sections, time, position)."""
    if X.shape[1] != np.prod(KYMOGRAM_IMAGE_SHAPE):
        raise InputError(f"model=kymogram_cnn needs images, and got {X.shape[1]} features. Use features=kymogram.")
    require_extra("torch", "torch", "model=kymogram_cnn")
    import torch

    pixels = torch.tensor((X - _GREY_MIDDLE) / _GREY_SPREAD, dtype=torch.float32)
    return pixels.reshape(-1, *KYMOGRAM_IMAGE_SHAPE).to(torch_device(prefer_gpu=False))


def _forward(layers: list[Any], images: Any) -> Any:
    """Logits (images, classes)."""
    from torch.nn import functional as F

    for kernel, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        images = F.relu(F.conv2d(images, kernel, bias, stride=2, padding=1))
    return F.linear(images.mean(dim=2).flatten(1), *layers[-2:])
