"""A mask as a PNG file, at a cost that follows the object's height.

An image library compresses every row of the frame for each object. Here the blank rows above and below it
are compressed once and reused, which a deflate stream allows at any flush (RFC 1950 and 1951).
"""

import struct
import zlib
from functools import lru_cache

import numpy as np

from amodalbench.masks.patch import Patch

_SIGNATURE, _ZLIB_HEADER, _LAST_BLOCK = b"\x89PNG\r\n\x1a\n", b"\x78\x01", b"\x03\x00"
_ADLER_MODULUS = 65521


def mask_png(patch: Patch) -> bytes:
    """Eight-bit grey, 0 or 255, of the full frame."""
    x0, y0, x1, y1 = patch.box
    row = 1 + patch.width  # each starts with its filter type, 0 for none
    band = np.zeros((y1 - y0, row), np.uint8)
    band[:, 1 + x0 : 1 + x1] = patch.pixels * np.uint8(255)
    above, below = y0 * row, (patch.height - y1) * row
    checksum = _adler_after_zeros(zlib.adler32(band.tobytes(), _adler_after_zeros(1, above)), below)
    stream = _ZLIB_HEADER + _zeros(above) + _deflated(band.tobytes()) + _zeros(below) + _LAST_BLOCK
    header = struct.pack(">IIBBBBB", patch.width, patch.height, 8, 0, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + stream + checksum.to_bytes(4), b"IEND"
    return _SIGNATURE + b"".join((len(it) - 4).to_bytes(4) + it + zlib.crc32(it).to_bytes(4) for it in chunks)


def _deflated(content: bytes) -> bytes:
    packer = zlib.compressobj(1, wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
    return packer.compress(content) + packer.flush(zlib.Z_FULL_FLUSH)


def _zeros(count: int) -> bytes:
    return b"".join(_power_of_two_zeros(bit) for bit in range(count.bit_length()) if count >> bit & 1)


@lru_cache
def _power_of_two_zeros(bit: int) -> bytes:
    return _deflated(bytes(1 << bit))


def _adler_after_zeros(checksum: int, count: int) -> int:
    high, low = divmod(checksum, 1 << 16)
    return (high + count * low) % _ADLER_MODULUS << 16 | low
