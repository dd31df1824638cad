"""Day-long audio files, read a stretch at a time from any number of threads."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from vfml.datasets.audio import MAX_DURATION_S, AudioInfo, probe_audio, read_audio, require_sound
from vfml.errors import InputError
from vfml.signals.ambulatory.source import ArraySignal, Samples, Signal

MAX_STREAM_S = 14 * 24 * 3600.0
_SAMPLE_BYTES = {"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4}
_MOST_METADATA_BYTES = 20_000_000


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
        # 16-bit files stay integers, which is several times faster. With a handle for each call, threads never wait.
        dtype = "int16" if self.info.encoding == "PCM_16" else "float32"
        try:
            block = soundfile.read(self.path, start=start, stop=stop, dtype=dtype, always_2d=True)[0]
        except soundfile.LibsndfileError:
            block = np.empty(0)
        if len(block) < stop - start:
            raise InputError(
                f"{self.path}: the file is corrupt between {start / self.rate_hz:.0f} and {stop / self.rate_hz:.0f} s. "
                "Copy it from the recorder again, or remove it from the cohort."
            )
        return np.ascontiguousarray(block[:, self.channel])


def probe_stream(path: Path, channel: int | None = None) -> AudioInfo:
    """Header facts, after refusing a missing, empty, truncated, silent or over-long file."""
    info = probe_audio(path, max_duration_s=MAX_STREAM_S)
    if not _seekable(info) and info.duration_s > MAX_DURATION_S:
        raise InputError(
            f"{path}: a {info.encoding} file may last {MAX_DURATION_S / 60:g} minutes, and this one lasts "
            f"{info.duration_s / 60:.0f}. Convert it to WAV or FLAC, which may last {MAX_STREAM_S / 86400:g} days."
        )
    # A recorder that lost power, or a WAV file past 4 GB, leaves a header that hides the rest of the day.
    counted_bytes = info.frames * info.channels * _SAMPLE_BYTES.get(info.encoding, np.inf)
    if path.stat().st_size > counted_bytes + _MOST_METADATA_BYTES:
        raise InputError(
            f"{path}: the header counts {counted_bytes:,} bytes of sound, but the file has {path.stat().st_size:,}. "
            "Rewrite it with `ffmpeg -ignore_length 1 -i FILE -c copy -rf64 auto NEW.wav`."
        )
    require_sound(path, info, channel=channel)
    return info


def open_signal(path: Path, channel: int | None = None) -> Signal:
    """A channel of any audio file, the first by default. Only formats without exact seeking are decoded whole."""
    info = probe_stream(path, channel)
    return FileSignal(path, info, channel or 0) if _seekable(info) else ArraySignal(*read_audio(path, channel=channel))


def _seekable(info: AudioInfo) -> bool:
    return info.decoder == "libsndfile" and info.encoding.startswith(("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW"))
