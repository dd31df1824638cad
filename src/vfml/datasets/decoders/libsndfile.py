"""WAV, FLAC, AIFF, Ogg, MP3 and the older PCM formats, through libsndfile.

It takes a file's length from the header or from a guess, and shortens a cut file without an error. So every length is
checked here.
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import soundfile

from vfml.datasets.decoders import ffmpeg
from vfml.datasets.decoders.base import (
    LENGTH_TOLERANCE_S,
    MOST_PADDING_BYTES,
    AudioInfo,
    Block,
    damaged,
    end_of_sound,
    require_bytes,
    sound_follows,
)
from vfml.errors import InputError

SAMPLE_BYTES = {
    "PCM_S8": 1,
    "PCM_U8": 1,
    "ULAW": 1,
    "ALAW": 1,
    "PCM_16": 2,
    "PCM_24": 3,
    "PCM_32": 4,
    "FLOAT": 4,
    "DOUBLE": 8,
}
"""The encodings whose samples have a fixed size."""
# The containers whose header says where the samples end, each with its usual byte order.
_BYTE_ORDERS = {"WAV": "LITTLE", "RF64": "LITTLE", "AIFF": "BIG", "AU": "BIG", "CAF": "BIG"}
# Its error codes for content that it does not know. The second is for such a file that is named .mp3.
_UNKNOWN_CONTENT = (1, 7)
_UNKNOWN_LENGTH = 2**63 - 1

# Only its log tells of a cut. The log ends after 2,048 characters, so long metadata can push the samples' line out.
_SHORT_SAMPLES = re.compile(r"^ *(?:data|SSND|riff|Riff size|Data Size) +: (\d+) \(should be (\d+)\)", re.MULTILINE)
_SHORT_FILE = re.compile(r"^(?:RIFF|FORM) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_FULL_LOG = 2000
_RIFF_SIZE = re.compile(r"^RIFF : (\d+)", re.MULTILINE)
_NIST_COUNT = re.compile(rb"\nsample_count -i (\d+)")
_MPEG_PACKET_FRAMES = 1152
_XING_WITHIN_BYTES = 8192  # taggers leave padding before the first frame
# The header in an MP3's first frame: flags that promise both counts, the count of frames, and that of bytes.
_XING = re.compile(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(?P<bytes>....)", re.DOTALL)


def probe(path: Path) -> AudioInfo | None:
    """The file's facts, or None unless libsndfile knows its content and can reach its end."""
    try:
        sound = soundfile.SoundFile(path)
    except soundfile.LibsndfileError as error:
        if error.code in _UNKNOWN_CONTENT:
            return None
        raise damaged(path, error.error_string.rstrip(".")) from None
    with sound:
        container = "WAV" if sound.format == "WAVEX" else sound.format
        info = AudioInfo(sound.samplerate, sound.channels, sound.frames, container, sound.subtype, "libsndfile")
        is_guessed = container == "RAW"  # from a name such as .au, when there is no header
        if is_guessed or info.frames == _UNKNOWN_LENGTH:
            return None
        _refuse_cut(path, sound)
        if container in _BYTE_ORDERS and info.encoding in SAMPLE_BYTES:
            return _with_true_end(path, info, sound.extra_info)
        _refuse_unfinished(path, info, sound.extra_info)
    return _with_mpeg_length(path, info) if info.encoding.startswith("MPEG") else info


def blocks(path: Path, info: AudioInfo, block_frames: int) -> Iterator[Block]:
    """The samples, ``block_frames`` at a time."""
    is_mpeg = info.encoding.startswith("MPEG")
    try:
        with _Unseeking(path) if is_mpeg else open_sound(path, info) as sound:
            frames = sound.frames if is_mpeg else info.frames  # a count of packets can miss the first
            for start in range(0, frames, block_frames):
                block = read(sound, min(block_frames, frames - start))
                if not len(block):
                    return
                yield block
    except soundfile.LibsndfileError as error:
        raise damaged(path, error.error_string.rstrip(".")) from None


def read(sound: soundfile.SoundFile, frames: int) -> Block:
    """The next ``frames`` samples. 16-bit files stay integers, which is several times faster."""
    block: Block = sound.read(frames, dtype="int16" if sound.subtype == "PCM_16" else "float32", always_2d=True)
    return block


@contextmanager
def open_sound(path: Path, info: AudioInfo) -> Iterator[soundfile.SoundFile]:
    """The open file. An unfinished one is opened past its header, as bare samples."""
    if info.unfinished is None:
        with soundfile.SoundFile(path) as sound:
            yield sound
        return
    start, byte_order = info.unfinished
    with path.open("rb") as file:
        samples = _Tail(file, start)
        with soundfile.SoundFile(samples, "r", info.rate_hz, info.channels, info.encoding, byte_order, "RAW") as sound:
            yield sound


class _Unseeking(soundfile.SoundFile):
    """soundfile seeks after each read. An MP3 decoder then lacks the packets before, and garbles the next few."""

    def seekable(self) -> bool:
        return False


class _Tail:
    """A file from byte ``start`` on."""

    def __init__(self, file: Any, start: int) -> None:
        self._file, self._start = file, start
        self.readinto = file.readinto
        file.seek(start)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._file.seek(offset + self._start if whence == io.SEEK_SET else offset, whence)
        return self.tell()

    def tell(self) -> int:
        return int(self._file.tell()) - self._start


def _refuse_cut(path: Path, sound: soundfile.SoundFile) -> None:
    log = sound.extra_info
    short_part = _SHORT_FILE if len(log) > _FULL_LOG else _SHORT_SAMPLES
    for stated, held in short_part.findall(log):
        require_bytes(path, int(held), int(stated))
    if "Seems to be a truncated file" in log:
        raise damaged(path, "a part of it is missing")
    if sound.format == "NIST":
        with path.open("rb") as file:
            count = _NIST_COUNT.search(file.read(1024))
        # Some writers count the samples of all channels.
        if count and int(count[1]) > sound.frames and int(count[1]) != sound.frames * sound.channels:
            raise damaged(path, f"it holds {sound.frames} of {int(count[1])} samples")
    if sound.format == "FLAC" and sound.frames:
        try:
            sound.seek(sound.frames - 1)
        except soundfile.LibsndfileError:
            raise damaged(path, "its last sample cannot be reached") from None


def _refuse_unfinished(path: Path, info: AudioInfo, log: str) -> None:
    """Compressed samples cannot be read past the length in a WAV file's header."""
    riff = _RIFF_SIZE.search(log)
    if riff and sound_follows(path, 8 + int(riff[1])):
        raise InputError(
            f"{path}: the recorder did not finish the header, which counts only the first {info.duration_s:.1f} s. "
            "Rewrite it with `ffmpeg -ignore_length 1 -i FILE NEW.wav`."
        )


def _with_true_end(path: Path, info: AudioInfo, log: str) -> AudioInfo:
    """``info``, with another length if the header counts too few samples or has a placeholder for their size."""
    frame_bytes = info.channels * SAMPLE_BYTES[info.encoding]
    counted_bytes = info.frames * frame_bytes
    if path.stat().st_size - counted_bytes <= MOST_PADDING_BYTES and not _SHORT_SAMPLES.search(log):
        return info
    with path.open("rb") as file, soundfile.SoundFile(file) as sound:
        sound.seek(0)
        start = file.tell()
        byte_order = _BYTE_ORDERS[info.container] if sound.endian == "FILE" else sound.endian
    held_frames = max(end_of_sound(path) - start, 0) // frame_bytes
    if sound_follows(path, start + counted_bytes):
        return replace(info, frames=held_frames, unfinished=(start, byte_order))
    return replace(info, frames=min(info.frames, held_frames))


def _with_mpeg_length(path: Path, info: AudioInfo) -> AudioInfo | None:
    """``info`` with the true length, or None if libsndfile would stop early.

    It goes by the Xing header. Without one it guesses from the first frame's bit rate, and stops at its guess.
    """
    with path.open("rb") as file:
        start = _skip_id3(file)
        xing = _XING.search(file.read(_XING_WITHIN_BYTES))
    if xing:
        held_bytes = path.stat().st_size - start - xing.start()
        if abs(held_bytes - int.from_bytes(xing["bytes"], "big")) <= MOST_PADDING_BYTES:
            return info
    held = ffmpeg.probe(path).frames
    if xing is None:
        # A recorder may stop within its last packet.
        return replace(info, frames=min(held, info.frames)) if info.frames >= held - _MPEG_PACKET_FRAMES else None
    # The packets also hold the encoder's delay and padding, which the header's count leaves out.
    if held < info.frames:
        raise damaged(path, f"it holds {held} of {info.frames} samples")
    return info if held - info.frames <= LENGTH_TOLERANCE_S * info.rate_hz else None


def _skip_id3(file: BinaryIO) -> int:
    """Move to the first byte after a leading ID3 tag, whose size is written in 7 bits a byte."""
    head = file.read(10)
    if not head.startswith(b"ID3"):
        return file.seek(0)
    return file.seek(10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:]))))
