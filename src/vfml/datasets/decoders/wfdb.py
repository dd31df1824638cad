"""PhysioNet's WFDB records: integers in a ``.dat`` file, described by the ``.hea`` file beside it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vfml.datasets.decoders.base import AudioInfo, Block, damaged
from vfml.errors import InputError

SUFFIXES = (".dat", ".hea")
"""Either file names the record."""
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?"
# name signals rate[/counter] [frames] ...
_RECORD = re.compile(
    r"[^\s/]+\s+(?P<signals>\d{1,4})\s+(?P<rate>\d{1,9}(?:\.\d*)?(?:[eE]\+?0?\d)?)(?:/\S+)?"
    r"(?:\s+(?P<frames>\d{1,18})(?:\s.*)?)?"
)
# file format[+offset] [gain[(baseline)][/units] [resolution [zero ...]]]
_SIGNAL = re.compile(
    r"(?P<file>\S+)\s+(?P<bits>16|32)(?:x1)?(?:\+(?P<offset>\d{1,9}))?"
    rf"(?:\s+(?P<gain>{_NUMBER})(?:\((?P<baseline>-?\d{{1,18}})\))?(?:/\S*)?"
    r"(?:\s+\d+(?:\s+(?P<zero>-?\d{1,18})(?:\s.*)?)?)?)?"
)
_MOST_PADDING_BYTES = 1024  # some records are filled up to a whole block


@dataclass(frozen=True)
class _Record:
    """A signal's value is (stored - baseline) / gain. The signals are interleaved from byte ``start`` on."""

    info: AudioInfo
    dtype: np.dtype
    start: int
    gains: list[float]
    baselines: list[float]


def probe(path: Path) -> AudioInfo:
    """The record's facts."""
    return _read_header(path).info


def blocks(path: Path, info: AudioInfo, block_frames: int) -> Iterator[Block]:
    """The samples, ``block_frames`` at a time."""
    record = _read_header(path)
    stored = np.memmap(path.with_suffix(".dat"), record.dtype, "r", record.start, (info.frames, info.channels))
    for start in range(0, info.frames, block_frames):
        # In float64, because stored minus baseline overflows 32-bit integers.
        block = stored[start : start + block_frames].astype(np.float64)
        with np.errstate(over="ignore"):  # the caller refuses infinite samples
            scaled = ((block - record.baselines) / record.gains).astype(np.float32)
        yield scaled


def _read_header(path: Path) -> _Record:
    path, header = (path.with_suffix(suffix) for suffix in SUFFIXES)
    if not (path.is_file() and header.is_file()):
        raise InputError(
            f"{path}: a WFDB record needs this file and {header.name} side by side. "
            "Restore them, or convert the record to WAV."
        )
    record, signals = _parse(path, header)
    first = signals[0]
    named = path.parent / first["file"].rpartition("/")[2][-200:].replace("\0", "")
    if named.is_file() and not named.samefile(path):  # a pair that was merely renamed still names its old file
        raise InputError(f"{path}: {header.name} describes {named.name} instead. Give the two files the same name.")
    bits, start = int(first["bits"]), int(first["offset"] or 0)
    held, frame_bytes = max(path.stat().st_size - start, 0), len(signals) * bits // 8
    frames = int(record["frames"] or 0) or held // frame_bytes
    if not 0 <= held - frames * frame_bytes <= _MOST_PADDING_BYTES:
        raise damaged(path, f"it holds {held} bytes, and {header.name} counts {frames * frame_bytes}")
    return _Record(
        AudioInfo(round(float(record["rate"])), len(signals), frames, "WFDB", f"PCM_{bits}", "wfdb"),
        np.dtype(f"<i{bits // 8}"),
        start,
        gains=[float(signal["gain"] or 0) or 2.0 ** (bits - 1) for signal in signals],  # 0 means uncalibrated
        baselines=[float(signal["baseline"] or signal["zero"] or 0) for signal in signals],
    )


def _parse(path: Path, header: Path) -> tuple[re.Match[str], list[re.Match[str]]]:
    """The header's line for the record, and that for each signal."""

    def unreadable(cause: str) -> InputError:
        return InputError(f"{path}: {header.name} {cause}. Restore it, or convert the record to WAV.")

    stripped = (line.strip().decode("latin-1") for line in header.read_bytes().splitlines())
    lines = [line for line in stripped if line and not line.startswith("#")]
    record = _RECORD.fullmatch(lines[0]) if lines else None
    if record is None:
        raise unreadable("does not start with a WFDB record's name, number of signals and sample rate")
    if not 0 < int(record["signals"]) == len(lines) - 1:
        raise unreadable(f"counts {record['signals']} signal(s) and describes {len(lines) - 1}")
    signals = []
    for line in lines[1:]:
        signal = _SIGNAL.fullmatch(line)
        if signal is None:
            raise unreadable(f"has the line {line[:60]!r}, which describes no signal in format 16 or 32")
        signals.append(signal)
    if len({signal.group("file", "bits", "offset") for signal in signals}) > 1:
        raise unreadable("puts its signals in several files or formats")
    return record, signals
