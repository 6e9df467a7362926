import io

import numpy as np
import pytest
from PIL import Image

from labd.core.huffman import with_huffman_tables
from labd.core.simulation_mark import add_simulation_mark
from labd.sim import mjpeg

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)


@pytest.mark.parametrize(
    ("format", "key", "expected"), [("JPEG", "comment", b"SIMULATED by labd"), ("PNG", "Comment", "SIMULATED by labd")]
)
def test_the_mark_is_a_comment_that_changes_no_pixel_and_is_added_once(format, key, expected):
    original = io.BytesIO()
    Image.fromarray(PIXELS).save(original, format)
    marked = add_simulation_mark(original.getvalue())
    assert Image.open(io.BytesIO(marked)).info[key] == expected
    assert np.array_equal(Image.open(io.BytesIO(marked)), Image.open(original))
    assert marked[:12] == original.getvalue()[:12]
    assert add_simulation_mark(marked) == marked


def test_a_file_of_another_type_is_unchanged():
    assert add_simulation_mark(b"%PDF-1.7") == b"%PDF-1.7"


def test_a_virtual_camera_marks_its_own_frames():
    frame = with_huffman_tables(b"".join(mjpeg.encode(PIXELS, huffman_tables=False)))
    assert Image.open(io.BytesIO(frame)).info["comment"] == b"SIMULATED by labd"
    assert add_simulation_mark(frame) == frame
