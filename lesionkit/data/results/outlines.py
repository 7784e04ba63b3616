"""A photo's regions as bytes."""

import zlib

import msgspec
import numpy as np

from lesionkit.regions import Box, Region, Regions, Size

_Stored = tuple[Size, tuple[str, ...], bool, list[tuple[str, Box, float | None, bytes | None]]]


def packed_regions(regions: Regions) -> bytes:
    items = [
        (own.class_name, own.box, own.score, None if own.mask is None else np.packbits(own.mask).tobytes())
        for own in regions.items
    ]
    content = regions.size, regions.class_names, regions.areas_known, items
    return zlib.compress(msgspec.msgpack.encode(content, enc_hook=lambda number: number.item()), 1)


def unpacked_regions(content: bytes) -> Regions:
    size, class_names, areas_known, items = msgspec.msgpack.decode(zlib.decompress(content), type=_Stored)
    regions = []
    for name, box, score, bits in items:
        flat = None if bits is None else np.unpackbits(np.frombuffer(bits, np.uint8), count=box.size.area_px)
        regions.append(Region(name, box, None if flat is None else flat.reshape(box.size.swapped()).view(bool), score))
    return Regions(size, class_names, tuple(regions), areas_known)
