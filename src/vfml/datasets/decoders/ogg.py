"""A check of an Ogg file's pages. Both libraries drop a cut or damaged page, up to seconds of sound, in silence."""

import struct
import zlib
from pathlib import Path

from vfml.datasets.decoders.base import damaged

SIGNATURE = b"OggS\0"
_PAGE = struct.Struct("<5xB16x4sB")  # flags, checksum, number of segments
_STARTS_STREAM, _ENDS_STREAM = 2, 4
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def count_streams(path: Path) -> int:
    """The number of streams, after refusing a file with a page that is not whole."""
    streams = flags = 0
    with path.open("rb") as file:
        while len(head := file.read(_PAGE.size)) == _PAGE.size and head.startswith(SIGNATURE):
            flags, checksum, segments = _PAGE.unpack(head)
            sizes = file.read(segments)
            if _checksum(head[:22] + bytes(4) + head[26:] + sizes + file.read(sum(sizes))) != checksum:
                raise damaged(path, f"the Ogg page before byte {file.tell()} is not whole")
            streams += bool(flags & _STARTS_STREAM)
        # A tag or padding may follow a stream that has ended. Many apps stop without saying so.
        if head and not flags & _ENDS_STREAM:
            raise damaged(path, f"its Ogg pages break off at byte {file.tell() - len(head)}")
    return streams


def _checksum(page: bytes) -> bytes:
    """Ogg's CRC-32 is zlib's with each byte's bits in reverse order, and without the inversion before and after."""
    crc = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return crc.to_bytes(4, "big").translate(_MIRRORED)
