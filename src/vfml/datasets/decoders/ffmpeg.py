"""What phones, browsers and dictaphones write, through FFmpeg.

It passes over a cut or a hole without an error, so the packets are counted and their times are checked here.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from vfml.datasets.decoders.base import EXPORT_AGAIN, LENGTH_TOLERANCE_S, AudioInfo, Block, damaged, require_bytes
from vfml.errors import InputError

if TYPE_CHECKING:
    from av import AudioCodecContext
    from av.container import InputContainer

# FFmpeg's names for the containers, where ours is not the same in capitals.
_CONTAINERS = {"mov": "MP4", "amrnb": "AMR", "amrwb": "AMR"}
_ENCODINGS = {"mp3": "MPEG_LAYER_III", "mp2": "MPEG_LAYER_II", "pcm_mulaw": "ULAW", "pcm_alaw": "ALAW"}
_ENCODINGS |= {"adpcm_ima_qt": "IMA_ADPCM", "adpcm_ima_wav": "IMA_ADPCM", "adpcm_ms": "MS_ADPCM"}
_ENCODINGS |= {"pcm_s16": "PCM_16", "pcm_s24": "PCM_24", "pcm_s32": "PCM_32", "pcm_f32": "FLOAT", "pcm_f64": "DOUBLE"}
# Playlists are left out: FFmpeg would follow them to other files and hosts.
_SOUND_FORMATS = "mov,amr,aac,matroska,ogg,wav,mp3,asf,caf,flac,avi"
_DECODER_OPTIONS = {
    ("FLAC", "flac"): {"err_detect": "crccheck+explode"},
    ("CAF", "alac"): {"flags2": "+skip_manual"},  # FFmpeg 8 would trim the short last packet a second time
}
# In a WMA file, this id and 24 more bytes precede the file's size.
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


def open_media(file: BinaryIO, **options: str) -> InputContainer:
    """Open sound or video, whatever the encoding of its tags. FFmpeg can reach no other file and no host."""
    import av

    # Up to version 18, PyAV fails on a tag that is not UTF-8 unless told otherwise. Version 19 has no such argument.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    container: InputContainer = av.open(
        file, "r", container_options={"protocol_whitelist": "none", **options}, **lenient
    )
    return container


def tracks_in(path: Path) -> set[str]:
    """Which of ``audio`` and ``video`` a file holds: neither if it cannot be opened. Cover art is no video."""
    import av

    try:
        with path.open("rb") as file, open_media(file) as media:
            cover = av.stream.Disposition.attached_pic
            return {"audio", "video"} & {stream.type for stream in media.streams if not stream.disposition & cover}
    except (av.FFmpegError, OSError):
        return set()


def probe(path: Path) -> AudioInfo:
    """The facts of the first audio track."""
    with _opened(path) as media:
        codec = media.streams.audio[0].codec_context
        if codec is None or not codec.sample_rate:
            raise damaged(path, "its audio track names no known codec or no sample rate")
        name = media.format.name.split(",")[0]
        container = _CONTAINERS.get(name, name.upper())
        require_bytes(path, path.stat().st_size, _stated_bytes(path, container))
        frames = round(_counted_s(path, media, container) * codec.sample_rate)
        return AudioInfo(codec.sample_rate, codec.channels, frames, container, _encoding(codec), "ffmpeg")


def blocks(path: Path, info: AudioInfo, block_frames: int) -> Iterator[Block]:
    """The samples, a packet at a time whatever ``block_frames`` is."""
    import av

    to_float = av.AudioResampler(format="fltp", rate=info.rate_hz)
    with _opened(path) as media:
        stream = media.streams.audio[0]
        stream.codec_context.options = dict(_DECODER_OPTIONS.get((info.container, stream.codec_context.name), {}))
        decoded = 0
        for frame in media.decode(stream):
            decoded += frame.samples
            if (frame.rate, frame.layout.nb_channels) != (info.rate_hz, info.channels):
                raise damaged(path, "its sample rate or number of channels changes on the way")
            for converted in to_float.resample(frame):
                yield np.asarray(converted.to_ndarray().T, dtype=np.float32)
    if info.container == "FLAC" and decoded != info.frames:  # it has no delay or padding
        raise damaged(path, f"it holds {info.frames} samples by its packets, and {decoded} when decoded")


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    import av

    with path.open("rb") as file:
        try:
            media = open_media(file, format_whitelist=_SOUND_FORMATS)
        except (av.FFmpegError, OSError):
            file.seek(4)
            if file.read(4) == b"ftyp":
                raise damaged(path, "it is an MP4 without its index, which recorders write last") from None
            raise InputError(
                f"{path}: the file is corrupt, or not audio in a known format (WAV, FLAC, NSP, m4a, "
                f"3gp, AMR, MP3, Ogg). {EXPORT_AGAIN}"
            ) from None
        with media:
            if not media.streams.audio:
                raise InputError(f"{path}: the file has no audio track. For high-speed video, choose features=hsv.")
            try:
                yield media
            except (av.FFmpegError, OSError) as error:
                raise damaged(path, f"FFmpeg cannot decode a part of it: {error.strerror}") from None


def _counted_s(path: Path, media: InputContainer, container: str) -> float:
    """The first audio track's length by its packets: browsers state no length, and a cut file states the old one."""
    import av

    stream = media.streams.audio[0]
    tick_s = float(stream.time_base or 0)
    ticks, expected = 0, None
    others_end_s = 0.0
    # Matroska states only the length of its longest track.
    for packet in media.demux() if container == "MATROSKA" else media.demux(stream):
        if not packet.size or packet.is_discard:  # an edit list discards what was trimmed off
            continue
        start, length = packet.pts, packet.duration or 0
        if packet.stream_index != stream.index:
            others_end_s = max(others_end_s, float(((start or 0) + length) * packet.time_base))
            continue
        if start is not None and expected is not None and (start - expected) * tick_s > LENGTH_TOLERANCE_S:
            raise damaged(path, f"{(start - expected) * tick_s:.1f} s are missing after {expected * tick_s:.1f} s")
        ticks += length
        expected = None if start is None else start + length
    held_s = ticks * tick_s
    # Where a file states no length, FFmpeg estimates one for the track, which proves nothing.
    if container == "MATROSKA" and stream.duration is None:
        reached_s, stated_s = max((expected or 0) * tick_s, others_end_s), (media.duration or 0) / av.time_base
    elif container in ("MP4", "FLAC", "CAF", "AVI"):
        reached_s, stated_s = held_s, (stream.duration or 0) * tick_s
    else:
        return held_s
    if reached_s < stated_s - LENGTH_TOLERANCE_S:
        raise damaged(path, f"it holds {reached_s:.1f} of {stated_s:.1f} s")
    return held_s


def _stated_bytes(path: Path, container: str) -> int:
    """The size that a WAV or WMA file states, or 0. FFmpeg drops their stated length if they are too small for it."""
    if container not in ("WAV", "ASF"):
        return 0
    with path.open("rb") as file:
        head = file.read(2**16)
    size = head[4:8] if container == "WAV" else head.partition(_ASF_PROPERTIES)[2][24:32]
    return int.from_bytes(size, "little")


def _encoding(codec: AudioCodecContext) -> str:
    name = codec.codec.canonical_name
    if name in ("flac", "alac"):
        bits = 16 if codec.format is not None and codec.format.bits == 16 else 24
        return f"PCM_{bits}" if name == "flac" else f"ALAC_{bits}"
    return _ENCODINGS.get(name.removesuffix("le").removesuffix("be"), name.upper())
