"""What the decoders share: the facts about a file, and the signs that it is cut short or was never finished."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vfml.errors import InputError

Block: TypeAlias = NDArray[np.int16] | NDArray[np.float32]
"""(frames, channels). Full scale is 2**15 for integers and 1 for floats."""

EXPORT_AGAIN = "Copy or export it again, or remove it from the cohort."
LENGTH_TOLERANCE_S = 0.25
"""A compressed file's stated and decoded lengths differ by its encoder's delay and padding: a few packets."""
MOST_PADDING_BYTES = 256
"""So few bytes after the samples are padding or a tag, such as the 128 of ID3v1."""
CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LIST")
_TEXT = re.compile(rb"(?=.* )[\t\r\n -~]+", re.DOTALL)
_LAST_CHUNK = re.compile(rb"(?:LIST|id3 |ID3 |cue |iXML)(?P<size>....)", re.DOTALL)
_MOST_CHUNK_BYTES = 2**24  # unless it is the last one
_MOST_TRAILER_BYTES = 2**16
# Recorders that stream cannot know the length, and write a value near 2**31 or 2**32 instead.
_PLACEHOLDER_SIZES = (range(2**31 - 2**16, 2**31 + 2**8), range(2**32 - 2**16, 2**32))


@dataclass(frozen=True)
class AudioInfo:
    """What a file holds.

    Attributes
    ----------
    frames
        Samples in each channel. For a compressed file it may be off by a few packets.
    container, encoding
        Such as ``WAV`` and ``PCM_16``, ``MP3`` and ``MPEG_LAYER_III``, or ``MP4`` and ``AAC``. They are libsndfile's
        names where it has one, whichever library decodes.
    unfinished
        Where the header counts too few samples: the byte at which they start, and their byte order.
    """

    rate_hz: int
    channels: int
    frames: int
    container: str
    encoding: str
    decoder: Literal["libsndfile", "ffmpeg", "nsp", "wfdb"]
    unfinished: tuple[int, str] | None = None

    @property
    def duration_s(self) -> float:
        """The length of the recording."""
        return self.frames / self.rate_hz


def damaged(path: Path, evidence: str) -> InputError:
    """The fault for a file that cannot be read whole."""
    return InputError(f"{path}: the file is truncated or corrupt ({evidence}). {EXPORT_AGAIN}")


def require_bytes(path: Path, held: int, stated: int) -> None:
    """Refuse a file that holds fewer bytes than its header states."""
    is_placeholder = any(stated in sizes for sizes in _PLACEHOLDER_SIZES)
    if held + 8 < stated and not is_placeholder:  # some writers count a chunk's own name and size
        raise damaged(path, f"it holds {held} of {stated} bytes")


def sound_follows(path: Path, end: int) -> bool:
    """Whether the bytes from ``end``, where the header says that the samples stop, are more samples.

    A recorder writes the true length last, so one that lost power leaves 0 or an old length. What else may follow the
    samples is a chunk of markers or notes, a tag, text, or filler.
    """
    remaining = path.stat().st_size - end
    if remaining <= MOST_PADDING_BYTES:
        return False
    with path.open("rb") as file:
        file.seek(end)
        head = file.read(MOST_PADDING_BYTES)
        # After an odd number of bytes, some writers put one more.
        if _starts_metadata(head, remaining) or (end % 2 and _starts_metadata(head[1:], remaining)):
            return False
        file.seek(end)
        return any(piece.strip(b"\0") and piece.strip(b"\xff") for piece in iter(partial(file.read, 2**20), b""))


def _starts_metadata(head: bytes, remaining: int) -> bool:
    size = min(int.from_bytes(head[4:8], "little"), int.from_bytes(head[4:8], "big"))
    # Loud samples can spell a name, and in a day-long file most sizes would fit.
    is_likely_size = size <= remaining and min(size, remaining - size) < _MOST_CHUNK_BYTES
    is_chunk = is_likely_size and bool(CHUNK_NAME.match(head))
    return is_chunk or head.startswith(_TAGS) or bool(_TEXT.fullmatch(head))


def end_of_sound(path: Path) -> int:
    """Where the samples stop if no header says so: at the end of the file, or before the chunks that lead up to it."""
    with path.open("rb") as file:
        tail_start = file.seek(max(path.stat().st_size - _MOST_TRAILER_BYTES, 0))
        tail = file.read()
    end = len(tail)
    for chunk in reversed(list(_LAST_CHUNK.finditer(tail))):
        if end - chunk.end() - int.from_bytes(chunk["size"], "little") in (0, 1):  # an odd size is padded
            end = chunk.start()
    return tail_start + end
