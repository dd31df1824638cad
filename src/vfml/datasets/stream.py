"""Day-long audio files, read a stretch at a time from any number of threads."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from vfml.datasets.audio import MAX_DURATION_S, AudioInfo, probe_audio, read_audio, require_sound
from vfml.datasets.decoders import libsndfile
from vfml.errors import InputError
from vfml.signals.ambulatory.source import ArraySignal, Samples, Signal

MAX_STREAM_S = 14 * 24 * 3600.0


@dataclass(frozen=True)
class FileSignal:
    """One channel of a WAV, RF64 or FLAC file."""

    path: Path
    info: AudioInfo
    channel: int = 0

    @property
    def rate_hz(self) -> int:
        return self.info.rate_hz

    @property
    def n_samples(self) -> int:
        return self.info.frames

    def read(self, start: int, stop: int) -> Samples:
        # With a handle for each call, threads never wait.
        try:
            with libsndfile.open_sound(self.path, self.info) as sound:
                sound.seek(start)
                block = libsndfile.read(sound, stop - start)
        except soundfile.LibsndfileError:
            block = np.empty(0, np.float32)
        if len(block) < stop - start:
            raise InputError(
                f"{self.path}: the file is corrupt between {start / self.rate_hz:.0f} and {stop / self.rate_hz:.0f} s. "
                "Copy it from the recorder again, or remove it from the cohort."
            )
        return np.ascontiguousarray(block[:, self.channel])  # type: ignore[return-value]


def probe_stream(path: Path, channel: int | None = None) -> AudioInfo:
    """Header facts, after refusing a missing, empty, truncated, silent or over-long file."""
    info = probe_audio(path, max_duration_s=MAX_STREAM_S)
    if not _seekable(info) and info.duration_s > MAX_DURATION_S:
        raise InputError(
            f"{path}: this {info.container} file can only be read from its start, so it may last "
            f"{MAX_DURATION_S / 60:g} minutes, and it lasts {info.duration_s / 60:.0f}. "
            f"Export it as PCM WAV or FLAC, which may last {MAX_STREAM_S / 86400:g} days."
        )
    require_sound(path, info, channel=channel)
    return info


def open_signal(path: Path, channel: int | None = None) -> Signal:
    """A channel of any audio file, the first by default. Only formats without exact seeking are decoded whole."""
    info = probe_stream(path, channel)
    return FileSignal(path, info, channel or 0) if _seekable(info) else ArraySignal(*read_audio(path, channel=channel))


def _seekable(info: AudioInfo) -> bool:
    return info.decoder == "libsndfile" and info.encoding in libsndfile.SAMPLE_BYTES
