"""Writes the few chunks of an ND2 file that the nd2 package needs, since it has no writer."""

import struct

import numpy as np

MAGIC = 0x0ABECEDA


def _entry(name, value):
    label = (name + "\0").encode("utf-16-le")
    head = bytes([11 if isinstance(value, dict) else 3, len(name) + 1]) + label
    if not isinstance(value, dict):
        return head + struct.pack("<I", value)
    body = b"".join(_entry(*item) for item in value.items())
    return (
        head
        + struct.pack("<IQ", len(value), len(head) + 12 + len(body))
        + body
        + bytes(8 * len(value))
    )


def _chunk(name, data):
    return struct.pack("<IIQ", MAGIC, len(name), len(data)) + name + data


def write_nd2(path, pixels):
    """`pixels` are uint16, shaped (positions, channels, height, width)."""
    positions, channels, height, width = pixels.shape
    attributes = dict(
        uiWidth=width,
        uiWidthBytes=2 * width * channels,
        uiHeight=height,
        uiComp=channels,
        uiBpcInMemory=16,
        uiBpcSignificant=16,
        uiSequenceCount=positions,
    )
    points = {f"i{index:010}": dict(dPosX=index) for index in range(positions)}
    chunks = {
        b"ImageAttributesLV!": _entry("SLxImageAttributes", attributes),
        b"ImageMetadataSeqLV|0!": _entry(
            "SLxPictureMetadata", dict(sPicturePlanes=dict(uiCount=channels))
        ),
        b"ImageMetadataLV!": _entry("SLxExperiment", dict(eType=2, uLoopPars=dict(Points=points))),
    }
    for index, frame in enumerate(pixels):
        chunks[b"ImageDataSeq|%d!" % index] = bytes(8) + np.moveaxis(frame, 0, -1).tobytes()
    content, table = _chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0")), b""
    for name, data in chunks.items():
        table += name + struct.pack("<QQ", len(content), len(data))
        content += _chunk(name.ljust(4072, b"\0"), data)
    table += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(content))
    path.write_bytes(content + _chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", table))
