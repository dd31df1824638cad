"""The settings of the glottis segmenter. Its study is `vfml.segmentation.study`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from vfml.errors import InputError

MOST_DEFAULT_STEPS = 12_000


@dataclass(frozen=True, kw_only=True)
class UNet:
    """A compact U-Net. `steps=None` grows with the training frames, from 600 up to 12,000 at 850 frames."""

    task: ClassVar[str] = "segmentation"

    widths: Sequence[int] = (16, 32, 48, 64, 96)
    steps: int | None = None
    learning_rate: float = 0.005
    weight_decay: float = 0.1

    def __post_init__(self) -> None:
        if not 3 <= len(self.widths) <= 5 or not all(isinstance(n, int) and 1 <= n <= 1024 for n in self.widths):
            raise InputError(f"model.widths is {list(self.widths)}. Give 3 to 5 channel counts, such as [16,32,48].")
        if self.steps is not None and not (isinstance(self.steps, int) and self.steps >= 1):
            raise InputError(f"model.steps is {self.steps}. Give a whole number of training steps, such as 2000.")
        if not 0 < self.learning_rate < 1:
            raise InputError(f"model.learning_rate is {self.learning_rate}. Give a value such as 0.005.")

    def steps_for(self, frames: int) -> int:
        return self.steps or min(max(frames**2 // 60, 600), MOST_DEFAULT_STEPS)
