"""A finished run's segmenter applied to new images and videos."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from natsort import natsorted

from vfml.datasets import video as media
from vfml.datasets.tables import write_table
from vfml.errors import InputError
from vfml.progress import track

if TYPE_CHECKING:
    from vfml.models.segmenter import Segmenter

SUFFIXES = (*media.IMAGE_SUFFIXES, *media.VIDEO_SUFFIXES)


def predict_masks(segmenter: Segmenter, inputs: Sequence[Path], out: Path) -> pd.DataFrame:
    """Segment files, and the files below folders. Returns the table that it writes as `out/predictions.csv`.

    An image gives `STEM_seg.png`, and a video `STEM_seg/NNNNNN_seg.png` for each frame. Subfolders are kept.
    """
    targets = _targets(inputs)
    images = [path for path in targets if path.suffix.lower() in media.IMAGE_SUFFIXES]
    videos = [media.Video.open(path) for path in targets if path.suffix.lower() not in media.IMAGE_SUFFIXES]
    rows = []

    def write(path: Path, frame: int | None, name: str, mask: media.Image) -> None:
        media.write_image(out / name, mask)
        rows.append({"path": str(path), "frame": frame, "area_px": np.count_nonzero(mask), "mask": name})

    masks = segmenter(media.read_image(path, grey=True) for path in images)
    for path, mask in zip(images, track(masks, "Segmenting images", len(images)), strict=True):
        write(path, None, f"{targets[path]}.png", mask)
    for video in videos:
        masks = segmenter(video.frames(grey=True))
        label = f"Segmenting {video.path.name}"
        for frame, mask in enumerate(track(masks, label, video.count) if video.count else masks):
            write(video.path, frame, f"{targets[video.path]}/{frame:06}{media.MASK_ENDING}.png", mask)
    table = pd.DataFrame(rows).astype({"frame": "Int64"})
    write_table(table, out / "predictions.csv")
    return table


def _targets(inputs: Sequence[Path]) -> dict[Path, str]:
    """Each file to segment, with the name of its output. Masks that lie among the images are passed over."""
    found: dict[Path, Path] = {}
    for given in inputs:
        if not given.exists():
            raise InputError(f"{given} does not exist. Check input=; it is relative to {Path.cwd()}.")
        if given.is_file():
            found[given] = Path(given.name)
        for path in natsorted(given.rglob("*")):
            if path.suffix.lower() in SUFFIXES and path.name[0] != "." and not path.stem.endswith(media.MASK_ENDING):
                found[path] = path.relative_to(given)
    if not found:
        raise InputError(f"{', '.join(map(str, inputs))} holds no images or videos. Point input= at some.")
    names = media.unique_stems(list(found.values()))
    return {path: name + media.MASK_ENDING for path, name in zip(found, names, strict=True)}
