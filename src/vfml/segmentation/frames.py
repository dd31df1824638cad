"""A cohort as frames with masks: the user's own, or the classical path's for a video that has none."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from vfml.datasets import video as media
from vfml.datasets.cohort import Cohort, Recording
from vfml.datasets.video import Video
from vfml.engine import Engine
from vfml.errors import InputError, Unusable
from vfml.signals.arrays import Image, Indices
from vfml.signals.video.tracing import trace_glottis
from vfml.signals.video.waveform import find_cycles
from vfml.store.keys import digest

_MOST_GLOTTIS_SHARE = 0.6  # a mask that covers more of its frame is taken to be black on white


@dataclass(frozen=True)
class Frame:
    """One checked frame. Its pixels stay on disk, so a corpus need not fit in memory."""

    name: str
    subject: str
    image: Path
    mask: Path
    shape: tuple[int, int]
    box: tuple[int, int, int, int]
    """The glottis as (x, y, width, height); all 0 when it is closed."""
    keys: tuple[str, str]
    """Of the image's and the mask's content."""
    split: str | None = None
    model_labelled: bool = False


def collect_frames(
    cohort: Cohort, scratch: Path, *, frames_per_video: int, fps: float | None, engine: Engine
) -> tuple[list[Frame], dict[str, str]]:
    """Every frame of a cohort, and the reason for each video that gave none. Frames of videos go to `scratch`."""
    if cohort.table is not None:
        raise InputError(
            f"'{cohort.name}' is a table of features. A segmenter needs images or videos: dataset=manifest."
        )
    recordings = cohort.rows()
    work = partial(_frames_or_fault, cohort.folder or Path(), scratch, frames_per_video, fps)
    outcomes = engine.map(work, recordings, label="Reading frames and masks", threads=True)
    frames, excluded, faults = [], {}, []
    for recording, outcome in zip(recordings, outcomes, strict=True):
        if isinstance(outcome, InputError):
            faults += [f"{recording.origin}: {fault}" for fault in outcome.faults]
        elif isinstance(outcome, Unusable):
            excluded[recording.id] = str(outcome)
        else:
            frames += outcome
    first: dict[str, Frame] = {}
    for frame in frames:
        other = first.setdefault(frame.keys[0], frame)
        if other.subject != frame.subject and not other.split == frame.split == "train":
            faults.append(
                f"'{frame.name}' (subject '{frame.subject}') is the same picture as '{other.name}' "
                f"(subject '{other.subject}'). Remove the copy, or give both rows the same subject."
            )
    if faults:
        raise InputError(*faults)
    return frames, excluded


def _frames_or_fault(
    folder: Path, scratch: Path, most: int, fps: float | None, recording: Recording
) -> list[Frame] | InputError | Unusable:
    """At `most` this many frames of one recording. A fault is returned, so that all can be listed together."""
    path, named = recording.path, recording.extra.get("mask")
    assert path is not None
    beside = path.with_name(f"{path.stem}{media.MASK_ENDING}.png")
    mask = folder / str(named).strip().replace("\\", "/") if named else None
    try:
        if path.is_file() and path.suffix.lower() in media.IMAGE_SUFFIXES:
            if mask is None and not beside.exists():
                raise InputError(f"{path} has no mask. Name one in a 'mask' column, or put {beside.name} beside it.")
            return [_checked(recording, recording.id, path, mask or beside, model_labelled=False)]
        video = Video.open(path)
        if mask is None and path.is_dir() and media.images_in(path, masks=True) != media.images_in(path):
            mask = path
        if mask is None:
            drawn = _classical_masks(video, media.capture_rate(path, recording.fps, default=fps), most)
        else:
            drawn = _users_masks(video, mask, most)
        frames = []
        for index, image in enumerate(video.frames()):
            if index in drawn:
                stem = scratch / "frames" / f"{digest(recording.id)[:16]}-{index}"
                files = stem.with_suffix(".png"), stem.with_suffix(".mask.png")
                media.write_image(files[0], image)
                media.write_image(files[1], drawn[index])
                frames.append(_checked(recording, f"{recording.id}#{index}", *files, model_labelled=mask is None))
        return frames
    except (InputError, Unusable) as error:
        return error


def _checked(recording: Recording, name: str, image: Path, mask: Path, *, model_labelled: bool) -> Frame:
    grey, glottis = media.read_image(image, grey=True), media.read_mask(mask)
    _require_same_size(mask, glottis.shape, image, grey.shape)
    if glottis.mean() > _MOST_GLOTTIS_SHARE * 255:
        raise InputError(f"The mask {mask} covers most of the frame. Draw the glottis white on black.")
    split = str(recording.extra.get("split", "")).strip().casefold() or None
    if split not in (None, "train", "test"):
        raise InputError(f"split is '{recording.extra['split']}'. Write train or test, or leave it empty.")
    keys = digest(grey), digest(glottis)
    box = cv2.boundingRect(glottis)
    return Frame(name, str(recording.subject), image, mask, grey.shape, box, keys, split, model_labelled)


def _require_same_size(mask: Path, mask_shape: tuple[int, ...], image: Path, shape: tuple[int, ...]) -> None:
    if mask_shape != shape:
        raise InputError(
            f"The mask {mask} is {media.size_text(mask_shape)}, but {image.name} is {media.size_text(shape)}. "
            "Export the mask at the size of its frame."
        )


def _some(indices: Indices, most: int) -> list[int]:
    """At random: evenly spaced frames could all fall on one phase of the cycle."""
    return sorted(np.random.default_rng(0).permutation(indices)[:most].tolist())


def _classical_masks(video: Video, fps: float, most: int) -> dict[int, Image]:
    trace = trace_glottis(video, fps)
    cycles = find_cycles(trace.area_px, fps)
    if not len(cycles):
        raise Unusable("no vibration, which the classical path needs to draw masks")
    inside = [np.arange(*np.ceil(span).astype(int)) for span in zip(cycles.start, cycles.stop, strict=True)]
    return {index: trace.mask(index) for index in _some(np.concatenate(inside), most)}


def _users_masks(video: Video, path: Path, most: int) -> dict[int, Image]:
    def masks() -> Iterator[Image]:
        if path.is_dir():
            return map(media.read_mask, media.images_in(path, masks=True))
        return ((frame > 127) * np.uint8(255) for frame in Video.open(path).frames(grey=True))

    count = sum(1 for _ in video.frames(grey=True))
    wanted, drawn, index = set(_some(np.arange(count), most)), {}, -1
    for index, mask in enumerate(masks()):
        _require_same_size(path, mask.shape, video.path, video.shape)
        if index in wanted:
            drawn[index] = mask
    if index + 1 != count:
        raise InputError(
            f"{path} holds {index + 1} masks, but {video.path.name} has {count} frames. Give one for each."
        )
    return drawn


def hold_out(frames: list[Frame], share: float, seed: int) -> set[str]:
    """The subjects to score: those marked `test`, or else a random set with about `share` of all frames."""
    marked = {split: {frame.subject for frame in frames if frame.split == split} for split in ("train", "test")}
    if both := sorted(marked["train"] & marked["test"]):
        raise InputError(f"Subject '{both[0]}' has rows with split=train and with split=test. Put each on one side.")
    subjects, counts = np.unique([frame.subject for frame in frames], return_counts=True)
    held = marked["test"]
    if not held:
        is_free = ~np.isin(subjects, list(marked["train"]))
        free = np.random.default_rng(seed).permutation(np.flatnonzero(is_free))
        enough = int(np.searchsorted(np.cumsum(counts[free]), share * len(frames))) + 1
        held = set(subjects[free[: min(enough, len(subjects) - 1)]].tolist())
    if not 0 < len(held) < len(subjects):
        raise InputError(
            f"Of {len(subjects)} subject(s) with usable frames, {len(held)} can be held out. A segmenter needs one to "
            "train on and another to score: add recordings, or check the subject and split columns."
        )
    return held
