"""Kay's NSP files, from the Computerized Speech Lab: 16-bit samples in chunks.

FFmpeg ignores a chunk's size, and so takes other channels and markers for more of the voice.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vfml.datasets.decoders.base import CHUNK_NAME, AudioInfo, Block, damaged, require_bytes, sound_follows

SIGNATURE = b"FORMDS16"
_CHUNK = struct.Struct("<4sI")  # name, size in bytes
_HEADER_NAMES = (b"HEDR", b"HDR8")
_HEADER = struct.Struct("<20xII")  # after the date: sample rate, samples in each channel
# The chunks of samples in the order of their channels, each with the number of channels that it interleaves.
_CHANNELS = {b"SDAB": 2, b"SDA_": 1, b"SD_A": 1, b"SD_B": 1} | {b"SD_%d" % number: 1 for number in range(2, 9)}


@dataclass(frozen=True)
class _Samples:
    """Where one chunk's samples lie, in bytes."""

    start: int
    size: int
    channels: int

    @property
    def frames(self) -> int:
        return self.size // (2 * self.channels)


def probe(path: Path) -> AudioInfo:
    """The file's facts."""
    rate_hz, chunks = _layout(path)
    return AudioInfo(rate_hz, sum(chunk.channels for chunk in chunks), chunks[0].frames, "NSP", "PCM_16", "nsp")


def blocks(path: Path, info: AudioInfo, block_frames: int) -> Iterator[Block]:
    """The samples, ``block_frames`` at a time."""
    _, chunks = _layout(path)
    stored = [np.memmap(path, "<i2", "r", chunk.start, (chunk.frames, chunk.channels)) for chunk in chunks]
    for start in range(0, info.frames, block_frames):
        yield np.hstack([samples[start : start + block_frames] for samples in stored])


def _layout(path: Path) -> tuple[int, list[_Samples]]:
    """The sample rate, and the chunks of samples in the order of their channels."""
    file_size = path.stat().st_size
    header, chunks = b"", {}
    with path.open("rb") as file:
        form_size = int.from_bytes(file.read(12)[8:], "little")
        while len(head := file.read(_CHUNK.size)) == _CHUNK.size and CHUNK_NAME.match(head):
            name, size = _CHUNK.unpack(head)
            start = file.tell()
            if name in _HEADER_NAMES:
                header = file.read(min(size, _HEADER.size))
            elif name in chunks:
                raise damaged(path, f"it has two chunks {name.decode()}")
            elif name in _CHANNELS:
                require_bytes(path, file_size - start, size)
                chunks[name] = _Samples(start, min(size, file_size - start), _CHANNELS[name])
            file.seek(start + size + size % 2)
    require_bytes(path, file_size, form_size)
    if len(header) < _HEADER.size or not chunks:
        raise damaged(path, "it lacks its header chunk or its chunk of samples")
    rate_hz, counted_frames = _HEADER.unpack(header)
    last_name, last = list(chunks.items())[-1]
    is_finished = counted_frames == last.frames > 0 and form_size >= file_size - 12
    if not is_finished and sound_follows(path, last.start + last.size):  # as in Saarbrücken's session 713
        chunks[last_name] = replace(last, size=file_size - last.start)
    if len({chunk.frames for chunk in chunks.values()}) > 1:
        raise damaged(path, "its channels differ in length")
    return rate_hz, [chunks[name] for name in _CHANNELS if name in chunks]
