"""Small videos in which every frame shows its own number."""

from fractions import Fraction

import av
import numpy as np

BITS = 12
TEXTURE = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8).repeat(8, 0).repeat(8, 1)


def picture(number):
    """A moving texture, under a row of black and white squares that spell `number`."""
    pixels = np.roll(TEXTURE, number, axis=1)
    pixels[:16] = np.array([255 * (number >> bit & 1) for bit in range(BITS)]).repeat(8)[:, None]
    return pixels


def number_in(pixels):
    return sum(1 << bit for bit in range(BITS) if pixels[8, 8 * bit + 4].mean() > 127)


def write(file, pictures, codec="libx264", times_ms=None, options=None, muxing=None, prepare=lambda stream: None):
    """At 25 frames a second, unless `times_ms` says when each is shown."""
    with av.open(file, "w", container_options=muxing or {}) as container:
        stream = container.add_stream(codec, rate=25, options=options or {})
        stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.cctx.time_base = Fraction(1, 25 if times_ms is None else 1000)
        prepare(stream)
        for index, pixels in enumerate(pictures):
            if not index:
                stream.cctx.height, stream.cctx.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = index if times_ms is None else int(times_ms[index])
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file
