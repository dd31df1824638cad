"""A small convolutional classifier of kymogram images."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from vfml.errors import InputError, require_extra
from vfml.models.batch import check_training
from vfml.models.logits import LogitClassifier
from vfml.signals.video.measures import KYMOGRAM_IMAGE_SHAPE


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

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        X, labels, weights = check_training(self, X, y, sample_weight)
        if X.shape[1] != np.prod(KYMOGRAM_IMAGE_SHAPE):
            raise InputError(f"model=kymogram_cnn needs images, and got {X.shape[1]} features. Use features=kymogram.")
        require_extra("torch", "torch", "model=kymogram_cnn")
        import torch

        from vfml.models.glottis_net import single_threaded_workers

        rng = np.random.default_rng(self.random_state)
        sections, rows, columns = KYMOGRAM_IMAGE_SHAPE
        narrow, wide = self.width, 2 * self.width
        shapes = [
            (narrow, sections, 4, 4),
            (wide, narrow, 4, 4),
            (wide, wide, 4, 4),
            (len(self.classes_), wide * columns // 8),
        ]
        arrays = [a for s in shapes for a in (rng.normal(0, np.prod(s[1:]) ** -0.5, s), np.zeros(s[0]))]
        layers = [torch.tensor(array, dtype=torch.float32, requires_grad=True) for array in arrays]
        optimiser = torch.optim.AdamW(layers, weight_decay=0.1, fused=True)
        images, targets = _images(X), torch.as_tensor(labels)

        def train() -> None:
            for step in range(self.steps):
                drawn = rng.choice(len(X), 16, p=weights / weights.sum())
                batch = images[drawn].roll(int(rng.integers(rows)), 2)
                batch[::2] = batch[::2].flip(3)
                optimiser.param_groups[0]["lr"] = self.learning_rate * min((step + 1) / 10, 1 - step / self.steps)
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(
                    _forward(layers, batch), targets[drawn], label_smoothing=0.05
                ).backward()
                optimiser.step()

        with single_threaded_workers(1) as pool:
            pool.submit(train).result()
        self.layers_ = [layer.detach().numpy() for layer in layers]
        return self

    def _logits(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        require_extra("torch", "torch", "model=kymogram_cnn")
        import torch

        images = _images(validate_data(self, X, reset=False))
        return _forward([torch.from_numpy(layer) for layer in self.layers_], images).double().numpy()


def _images(X: np.ndarray) -> Any:
    import torch

    return torch.tensor((X - 160) / 50, dtype=torch.float32).reshape(-1, *KYMOGRAM_IMAGE_SHAPE)


def _forward(layers: list[Any], images: Any) -> Any:
    from torch.nn import functional as F

    for kernel, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        images = F.relu(F.conv2d(images, kernel, bias, stride=2, padding=1))
    return F.linear(images.mean(2).flatten(1), *layers[-2:])
