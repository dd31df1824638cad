"""Reading audio: a file's facts, a check for silence, and one channel at one rate.

A file is read whole, or refused. Its content decides once which of ``decoders`` reads it.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from vfml.datasets.decoders import ffmpeg, libsndfile, nsp, ogg, wfdb
from vfml.datasets.decoders.base import EXPORT_AGAIN, LENGTH_TOLERANCE_S, AudioInfo, damaged
from vfml.errors import InputError
from vfml.signals.arrays import Float32s
from vfml.signals.resampling import resample

AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".aifc", ".caf", ".au", ".snd"),
    *(".nist", ".sph", ".nsp", ".kay", ".dat"),
    *(".ogg", ".oga", ".opus", ".mp3", ".mp2", ".m4a", ".aac", ".3gp", ".3ga", ".3gpp", ".amr", ".awb", ".wma"),
    *(".webm", ".weba", ".mka"),
)
"""The files that are taken from a folder."""
WFDB_SUFFIXES = wfdb.SUFFIXES
MAX_DURATION_S = 30 * 60.0
"""The longest recording that is decoded whole. Day-long ones are read with `audio_blocks`."""
RATE_LIMITS_HZ = (4_000, 384_000)

_BLOCKS = {"libsndfile": libsndfile.blocks, "ffmpeg": ffmpeg.blocks, "nsp": nsp.blocks, "wfdb": wfdb.blocks}
# Files in one of libsndfile's containers that only FFmpeg reads, by their first bytes.
_ONLY_FFMPEG = re.compile(
    rb"""caff.{24}(?!lpcm|ulaw|alaw)                       # CAF with ALAC, AAC or another codec
       | caff.*data\xff{8}                                 # CAF that states no length
       | ID3.*fLaC[\0\x80]\0\0\x22                         # FLAC behind a tag
       | OggS.{24}(?:\x7fFLAC|Speex)                       # Ogg with neither Vorbis nor Opus
       | RIFF.{4}WAVEfmt.{5}(?:\x8f\x02|[\x45\x64\x65]\0)  # WAV with G.722 or G.726""",
    re.DOTALL | re.VERBOSE,
)
_HEAD_BYTES = 8192  # Apple pads a CAF file's header to 4,096


def probe_audio(path: Path | str, *, max_duration_s: float = MAX_DURATION_S) -> AudioInfo:
    """A file's facts, after refusing a missing, empty, truncated or over-long file."""
    path = Path(path)
    try:
        if not path.is_file():
            raise InputError(f"{path}: no such file. Correct the path, or remove it from the cohort.")
        status = path.stat()
        if status.st_size == 0:
            raise InputError(f"{path}: the file is empty (0 bytes). {EXPORT_AGAIN}")
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        info = wfdb.probe(path) if path.suffix.lower() in WFDB_SUFFIXES else _probe_content(path, stamp)
    except UnicodeEncodeError:
        raise InputError(f"{str(path)!a}: the file's name is in an old encoding. Rename it.") from None
    except OSError as error:
        raise InputError(f"{path}: the file cannot be opened ({error.strerror}). Check its permissions.") from None
    if info.frames == 0:
        raise InputError(f"{path}: the file is empty (a header but no samples). {EXPORT_AGAIN}")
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
    >>> import soundfile
    >>> with TemporaryDirectory() as folder:
    ...     soundfile.write(f"{folder}/a.wav", np.zeros(44_100), 44_100)
    ...     samples, rate_hz = read_audio(f"{folder}/a.wav", rate_hz=16_000)
    >>> samples.shape, rate_hz
    ((16000,), 16000)
    """
    info = probe_audio(path)
    blocks = list(audio_blocks(path, info, channel=channel))
    rate_hz = rate_hz or info.rate_hz
    return resample(np.concatenate(blocks), info.rate_hz, rate_hz), rate_hz


def audio_blocks(
    path: Path | str, info: AudioInfo, *, channel: int | None = None, block_frames: int = 2**20
) -> Iterator[Float32s]:
    """Decode one channel piece by piece, in constant memory. FFmpeg chooses its own block size."""
    path, channel = Path(path), channel or 0
    if not (isinstance(channel, int) and 0 <= channel < info.channels):
        raise InputError(f"{path}: there is no channel {channel}. The file has {info.channels}, counted from 0.")
    decoded = 0
    for block in _BLOCKS[info.decoder](path, info, block_frames):
        decoded += len(block)
        if block.dtype == np.int16:
            yield np.multiply(block[:, channel], 2.0**-15, dtype=np.float32)
        elif np.isfinite(block[:, channel]).all():
            yield np.ascontiguousarray(block[:, channel], dtype=np.float32)
        else:
            raise InputError(f"{path}: some samples are NaN or infinite. {EXPORT_AGAIN}")
    # Both libraries skip a damaged stretch, and say nothing.
    if not decoded or decoded < info.frames - LENGTH_TOLERANCE_S * info.rate_hz:
        raise damaged(path, f"only {decoded / info.rate_hz:.1f} of its {info.duration_s:.1f} s can be decoded")


@lru_cache(maxsize=2**16)
def _probe_content(path: Path, stamp: tuple[int, ...]) -> AudioInfo:
    """Choose the decoder. A study asks several times about each file; ``stamp`` changes when the file does."""
    if path.suffix.lower() == ".raw":
        raise InputError(f"{path}: a .raw file does not state its sample rate or encoding. Export it as WAV.")
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(nsp.SIGNATURE):
        return nsp.probe(path)
    ogg_streams = ogg.count_streams(path) if head.startswith(ogg.SIGNATURE) else 0
    # Of an Ogg file that was resumed, joined or holds video, libsndfile reads only the first stream.
    if _ONLY_FFMPEG.match(head) or ogg_streams > 1:
        return ffmpeg.probe(path)
    return libsndfile.probe(path) or ffmpeg.probe(path)
