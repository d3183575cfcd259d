"""Write the examples' pictures, with nothing but NumPy."""

import struct
import zlib
from pathlib import Path

import numpy as np


def save_png(path, image):
    """`image` is [height, width, 3], with values from 0 to 1."""
    height, width, _ = image.shape
    rows = np.round(np.clip(image, 0, 1) * 255).astype(np.uint8).reshape(height, -1)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT": zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()),  # each row starts with filter 0
        b"IEND": b"",
    }
    framed = (
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def side_by_side(*images):
    gap = np.ones((len(images[0]), 6, 3))
    return np.hstack([part for image in images for part in (gap, image)][1:])
