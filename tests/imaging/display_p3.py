"""Encodes sRGB pixels as a Display P3 file, from published matrices and without a colour management library."""

import struct

import numpy as np
from PIL import Image

SRGB_TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
_D50_XYZ_BY_TAG = {
    b"wtpt": (0.9642, 1, 0.8249),
    b"rXYZ": (0.5151, 0.2412, -0.0011),
    b"gXYZ": (0.2920, 0.6922, 0.0419),
    b"bXYZ": (0.1571, 0.0666, 0.7841),
}


def pack_fixed_point(*values):
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def build_p3_profile():
    curve = b"para" + struct.pack(">IHH", 0, 3, 0) + pack_fixed_point(2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
    tags = {tag: b"XYZ \0\0\0\0" + pack_fixed_point(*xyz) for tag, xyz in _D50_XYZ_BY_TAG.items()}
    tags |= dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), curve)
    table = struct.pack(">I", len(tags))
    offset = 132 + 12 * len(tags)
    for tag, content in tags.items():
        table += struct.pack(">4sII", tag, offset, len(content))
        offset += len(content)
    header = struct.pack(">I4xI12s12x4s28x", offset, 0x04000000, b"mntrRGB XYZ ", b"acsp")
    header += pack_fixed_point(*_D50_XYZ_BY_TAG[b"wtpt"])
    return header.ljust(128, b"\0") + table + b"".join(tags.values())


def encode_p3(srgb_pixels):
    encoded = srgb_pixels / 255
    linear = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4) @ SRGB_TO_P3.T
    encoded = np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return (encoded * 255).round().astype(np.uint8)


def save_p3(file, srgb_pixels, **options):
    Image.fromarray(encode_p3(srgb_pixels)).save(file, icc_profile=build_p3_profile(), **options)
    return file
