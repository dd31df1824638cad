"""Reading audio: header facts, a check for silence, and one channel at one rate.

libsndfile reads WAV, RF64, FLAC, AIFF, Ogg and MP3. FFmpeg, through PyAV, reads Kay NSP and what
phones write (m4a, 3gp, AMR, WebM). PhysioNet's WFDB records are read here.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import soundfile
from numpy.typing import NDArray

from vfml.errors import InputError
from vfml.signals.arrays import Float32s
from vfml.signals.resampling import resample

if TYPE_CHECKING:
    from av.container import InputContainer


AUDIO_SUFFIXES = (
    *(".wav", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".caf", ".ogg", ".opus", ".mp3"),
    *(".nsp", ".m4a", ".aac", ".3gp", ".amr", ".webm", ".dat"),
)
WFDB_SUFFIXES = (".dat", ".hea")
"""Either file names the record."""
MAX_DURATION_S = 30 * 60.0
"""The longest recording that is decoded whole. Day-long ones are read with `audio_blocks`."""
RATE_LIMITS_HZ = (4_000, 384_000)

# Playlists are left out: FFmpeg would follow them to other files and hosts.
_FFMPEG_FORMATS = "nsp,mov,amr,aac,matroska,ogg,wav,mp3,asf,caf"
_UNKNOWN_TO_LIBSNDFILE = 1
_SHORT_CHUNK = re.compile(r"^ *(?:data|SSND|riff|Riff size) : (\d+) \(should be (\d+)\)", re.MULTILINE)
# Recorders that stream cannot know the length, and write a value near 2**31 or 2**32 instead.
_PLACEHOLDER_SIZES = (range(2**31 - 2**16, 2**31 + 2**8), range(2**32 - 2**16, 2**32))
_WFDB_SIGNAL = re.compile(
    r"\S+\s+(?P<bits>16|32)\s+(?P<gain>[\d.eE+]+)(?:\((?P<baseline>-?\d+)\))?\S*"
    r"(?:\s+\d+\s+(?P<zero>-?\d+))?"
)
_EXPORT_AGAIN = "Copy or export it again, or remove it from the cohort."


@dataclass(frozen=True)
class AudioInfo:
    """What a file's header says. Where FFmpeg decodes, `frames` may be off by up to a packet."""

    rate_hz: int
    channels: int
    frames: int
    encoding: str
    decoder: Literal["libsndfile", "ffmpeg", "wfdb"]

    @property
    def duration_s(self) -> float:
        """The length of the recording."""
        return self.frames / self.rate_hz


def probe_audio(path: Path | str, *, max_duration_s: float = MAX_DURATION_S) -> AudioInfo:
    """Read a file's header, and refuse a missing, empty, truncated or over-long file."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file. Correct the path, or remove it from the cohort.")
    status = path.stat()
    if status.st_size == 0:
        raise InputError(f"{path}: the file is empty (0 bytes). {_EXPORT_AGAIN}")
    stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    info = _wfdb_header(path)[0] if path.suffix.lower() in WFDB_SUFFIXES else _probe_container(path, stamp)
    if info.frames == 0:
        raise InputError(f"{path}: the file is empty (a header but no samples). {_EXPORT_AGAIN}")
    lowest_hz, highest_hz = RATE_LIMITS_HZ
    if not lowest_hz <= info.rate_hz <= highest_hz:
        raise InputError(
            f"{path}: the sample rate is {info.rate_hz} Hz. "
            f"Voice needs a recording made at {lowest_hz} to {highest_hz} Hz."
        )
    if info.duration_s > max_duration_s:
        raise InputError(
            f"{path}: the recording lasts {info.duration_s / 60:.1f} minutes, and the limit is "
            f"{max_duration_s / 60:g}. Cut it into shorter files."
        )
    return info


def require_sound(path: Path | str, info: AudioInfo, *, channel: int | None = None) -> None:
    """Refuse a channel whose samples never change. Reading stops at the first sound."""
    first = None
    for block in audio_blocks(path, info, channel=channel, block_frames=2**12):
        first = block[0] if first is None else first
        if (block != first).any():
            return
    if info.channels > 1:
        raise InputError(
            f"{path}: channel {channel or 0} of {info.channels} is silent. "
            "Name the channel with the voice, counted from 0, in the column `channel` or features.channel."
        )
    raise InputError(
        f"{path}: the recording is silent (every sample is {first or 0:g}). "
        "Record it again, or remove it from the cohort."
    )


def read_audio(path: Path | str, *, channel: int | None = None, rate_hz: int | None = None) -> tuple[Float32s, int]:
    """Decode one channel of an audio file.

    Parameters
    ----------
    path
        A file of at most 30 minutes, in any format that docs/voice.md lists.
    channel
        Counted from 0, the default. Channels are never mixed, because the second is often an electroglottograph.
    rate_hz
        Resample to this rate. By default the file's is kept.

    Returns
    -------
    samples : numpy.ndarray
        float32, with full scale at 1.
    rate_hz : int

    Raises
    ------
    vfml.errors.InputError
        If the file is missing, empty, truncated, corrupt or too long.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     soundfile.write(f"{folder}/a.wav", np.zeros(44_100), 44_100)
    ...     samples, rate_hz = read_audio(f"{folder}/a.wav", rate_hz=16_000)
    >>> samples.shape, rate_hz
    ((16000,), 16000)
    """
    info = probe_audio(path)
    blocks = list(audio_blocks(path, info, channel=channel))
    if not blocks:
        raise InputError(f"{path}: no sample could be decoded. {_EXPORT_AGAIN}")
    rate_hz = rate_hz or info.rate_hz
    return resample(np.concatenate(blocks), info.rate_hz, rate_hz), rate_hz


def audio_blocks(
    path: Path | str, info: AudioInfo, *, channel: int | None = None, block_frames: int = 2**20
) -> Iterator[Float32s]:
    """Decode one channel piece by piece, in constant memory. FFmpeg chooses its own block size."""
    path, channel = Path(path), channel or 0
    if not (isinstance(channel, int) and 0 <= channel < info.channels):
        raise InputError(f"{path}: there is no channel {channel}. The file has {info.channels}, counted from 0.")
    if info.decoder == "libsndfile":
        blocks = _libsndfile_blocks(path, info, block_frames)
    elif info.decoder == "ffmpeg":
        blocks = _ffmpeg_blocks(path, info)
    else:
        blocks = _wfdb_blocks(path, block_frames)
    for block in blocks:
        if block.dtype == np.int16:
            yield np.multiply(block[:, channel], 2.0**-15, dtype=np.float32)
        elif np.isfinite(block[:, channel]).all():
            yield np.ascontiguousarray(block[:, channel], dtype=np.float32)
        else:
            raise InputError(f"{path}: some samples are NaN or infinite. {_EXPORT_AGAIN}")


def _truncated(path: Path, evidence: str) -> InputError:
    return InputError(f"{path}: the file is truncated or corrupt ({evidence}). {_EXPORT_AGAIN}")


@lru_cache(maxsize=2**16)
def _probe_container(path: Path, stamp: tuple[int, ...]) -> AudioInfo:
    """A study asks several times about each file. ``stamp`` changes when the file does."""
    try:
        file = soundfile.SoundFile(path)
    except soundfile.LibsndfileError as error:
        if error.code == _UNKNOWN_TO_LIBSNDFILE:
            return _probe_ffmpeg(path)
        raise InputError(f"{path}: the file cannot be read ({error.error_string}) {_EXPORT_AGAIN}") from None
    with file:
        # libsndfile shortens a cut file silently, and tells only its log.
        for promised, held in _SHORT_CHUNK.findall(file.extra_info):
            placeholder = any(int(promised) in sizes for sizes in _PLACEHOLDER_SIZES)
            if int(promised) > int(held) + 8 and not placeholder:
                raise _truncated(path, f"it holds {held} of {promised} bytes")
        if file.format == "FLAC" and file.frames:
            try:
                file.seek(file.frames - 1)
            except soundfile.LibsndfileError:
                raise _truncated(path, "its last sample cannot be reached") from None
        return AudioInfo(file.samplerate, file.channels, file.frames, file.subtype, "libsndfile")


def _libsndfile_blocks(path: Path, info: AudioInfo, block_frames: int) -> Iterator[NDArray[np.int16 | np.float32]]:
    # Reading 16-bit files as integers and scaling in NumPy is several times faster.
    dtype = "int16" if info.encoding == "PCM_16" else "float32"
    try:
        with soundfile.SoundFile(path) as file:
            for _ in range(0, info.frames, block_frames):
                yield file.read(block_frames, dtype=dtype, always_2d=True)
    except soundfile.LibsndfileError as error:
        raise _truncated(path, error.error_string) from None


@contextmanager
def _open_ffmpeg(path: Path) -> Iterator["InputContainer"]:
    import av

    options = {"format_whitelist": _FFMPEG_FORMATS}
    try:
        with path.open("rb") as file, av.open(file, "r", container_options=options, metadata_errors="replace") as media:
            if not media.streams.audio:
                raise InputError(f"{path}: the file has no audio track. {_EXPORT_AGAIN}")
            yield media
    except (av.FFmpegError, OSError):
        raise InputError(
            f"{path}: the file is corrupt, or not audio in a known format (WAV, FLAC, NSP, m4a, "
            f"3gp, AMR, MP3, Ogg). {_EXPORT_AGAIN}"
        ) from None


def _probe_ffmpeg(path: Path) -> AudioInfo:
    with _open_ffmpeg(path) as container:
        stream = container.streams.audio[0]
        if stream.codec_context is None or not stream.rate:
            raise _truncated(path, "its audio track names no codec or sample rate")
        if container.format.name == "nsp":
            with path.open("rb") as file:
                promised = int.from_bytes(file.read(12)[8:], "little")
            if path.stat().st_size < promised:
                raise _truncated(path, f"it holds {path.stat().st_size} of {promised} bytes")
        # Packets are counted, because browsers and raw streams state no length, and a cut m4a states the old one.
        packets = (packet for packet in container.demux(stream) if packet.size)
        frames = round(sum(packet.duration or 0 for packet in packets) * (stream.time_base or 0) * stream.rate)
        stated = round((stream.duration or 0) * (stream.time_base or 0) * stream.rate)
        if "m4a" in container.format.name and frames < stated - stream.rate // 4:
            raise _truncated(path, f"it holds {frames} of {stated} samples")
        return AudioInfo(stream.rate, stream.channels, frames, stream.codec_context.name, "ffmpeg")


def _ffmpeg_blocks(path: Path, info: AudioInfo) -> Iterator[Float32s]:
    import av

    to_float = av.AudioResampler(format="fltp", rate=info.rate_hz)
    with _open_ffmpeg(path) as container:
        for frame in container.decode(audio=0):
            for converted in to_float.resample(frame):
                yield np.asarray(converted.to_ndarray().T, dtype=np.float32)


def _wfdb_header(path: Path) -> tuple[AudioInfo, float, float]:
    """The facts, gain and baseline of a WFDB record with one 16- or 32-bit signal."""
    path, header = (path.with_suffix(suffix) for suffix in WFDB_SUFFIXES)
    try:
        size, text = path.stat().st_size, header.read_text(encoding="latin-1")
        record, signal = (line for line in text.splitlines() if line.strip() and not line.startswith("#"))
        rate_hz, frames = (round(float(field)) for field in record.split()[2:4])
        match = _WFDB_SIGNAL.match(signal)
        if match is None or float(match["gain"]) == 0:
            raise ValueError(signal)
    except (OSError, ValueError):
        raise InputError(
            f"{path}: a WFDB record needs this file and {header.name} side by side, describing one "
            "signal in format 16 or 32. Restore them, or convert the record to WAV."
        ) from None
    promised = frames * int(match["bits"]) // 8
    if size < promised:
        raise _truncated(path, f"it holds {size} of {promised} bytes")
    info = AudioInfo(rate_hz, 1, frames, f"PCM_{match['bits']}", "wfdb")
    return info, float(match["gain"]), float(match["baseline"] or match["zero"] or 0)


def _wfdb_blocks(path: Path, block_frames: int) -> Iterator[Float32s]:
    info, gain, baseline = _wfdb_header(path)
    raw = np.memmap(path.with_suffix(".dat"), "<i2" if info.encoding == "PCM_16" else "<i4", "r", shape=info.frames)
    for start in range(0, info.frames, block_frames):
        # In float64, because raw minus baseline overflows 32-bit integers.
        block = raw[start : start + block_frames, None].astype(np.float64)
        yield np.asarray((block - baseline) / gain, dtype=np.float32)
