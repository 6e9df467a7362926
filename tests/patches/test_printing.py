"""The PDF, as PDFium renders it."""

from contextlib import contextmanager

import cv2
import matplotlib
import numpy as np
import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from labd.core.errors import InvalidError
from labd.core.schema import validate
from labd.patches.printing import pdf
from labd.patches.printing_files import Named
from labd.patches.printing_layout import Item, lay_out
from labd.patches.printing_order import Order

PER_MM = 8
TRUE_MM = 0.5


def saved(folder, pixels, name="patch.png"):
    Image.fromarray(np.asarray(pixels, np.uint8)).save(folder / name)
    return Named.of(folder / name)


def reddish(height, width):
    """Random, but never grey, so that it can be told from paper and ink."""
    return np.random.default_rng(0).integers((160, 0, 0), (256, 90, 90), (height, width, 3), np.uint8)


@contextmanager
def opened(patches, **order):
    document = pypdfium2.PdfDocument(pdf(patches, validate(Order, order)))
    try:
        yield document
    finally:
        document.close()


def rendered(page):
    return np.array(page.render(PER_MM * 25.4 / 72).to_pil().convert("RGB"))


def colored_boxes(picture):
    """Left, top, width and height in mm."""
    stats = cv2.connectedComponentsWithStats((picture[..., 0] > picture[..., 1].astype(int) + 35).astype(np.uint8))[2]
    return stats[1:, :4] / PER_MM


def marks(line):
    """The middles, in mm, of the black strokes that a line of pixels crosses."""
    dark = np.flatnonzero(line.max(axis=1) < 170)
    return np.array([(run.mean() + 0.5) / PER_MM for run in np.split(dark, np.flatnonzero(np.diff(dark) > 1) + 1)])


def images(page):
    return list(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))


@pytest.mark.parametrize(
    ("paper", "sheet_mm", "cm"),
    [("a4", (210, 297), 7), ("A4", (210, 297), 18), ("US Letter", (215.9, 279.4), 12.35), ("30 x 42", (300, 420), 25)],
)
def test_patch_rulers_and_crop_marks_measure_true(tmp_path, paper, sheet_mm, cm):
    with opened([saved(tmp_path, reddish(30, 40))], cm=cm, paper=paper) as document:
        [page] = document
        assert np.array(page.get_size()) * 25.4 / 72 == pytest.approx(sheet_mm, abs=0.01)
        picture, text = rendered(page), page.get_textpage()
        numbers = [text.get_text_bounded(*text.get_rect(index)) for index in range(text.count_rects())]
    [(left, top, width, height)] = colored_boxes(picture)
    assert (width, height) == pytest.approx((cm * 10, cm * 7.5), abs=TRUE_MM)

    across = marks(picture[round((sheet_mm[1] - 14.6) * PER_MM)])
    down = marks(picture[: round((sheet_mm[1] - 15) * PER_MM), round(7.6 * PER_MM)])
    for ticks in (across, down):
        assert len(ticks) > 150
        assert ticks - ticks[0] == pytest.approx(np.arange(len(ticks)), abs=TRUE_MM / 2)
        assert str(len(ticks) // 10) in " ".join(numbers).split()

    above = marks(picture[round((top - 3) * PER_MM)])
    beside = marks(picture[: round((top + height + 2) * PER_MM), round((left - 2.5) * PER_MM)])
    assert above == pytest.approx([left, left + width], abs=TRUE_MM / 2)
    assert beside == pytest.approx([top, top + height], abs=TRUE_MM / 2)


@pytest.mark.parametrize("colors", [2, 256])
def test_the_pixels_are_embedded_unchanged_and_upright(tmp_path, colors):
    pixels = np.random.default_rng(1).integers(0, colors, (37, 51, 3)) * (255 // (colors - 1))
    with opened([saved(tmp_path, pixels)], cm=5.1) as document:
        [image] = images(document[0])
        assert np.array_equal(image.get_bitmap().to_pil().convert("RGB"), pixels)
        left, _, _, top = np.array(image.get_bounds()) * 25.4 / 72
        middles = rendered(document[0])[round((297.5 - top) * PER_MM) :: PER_MM, round((left + 0.5) * PER_MM) :: PER_MM]
    assert np.abs(middles[:37, :51] - pixels).mean() < 12


def test_what_is_transparent_stays_paper(tmp_path):
    pixels = np.dstack([reddish(40, 40), np.full((40, 40), 255)])
    pixels[:, 20:, 3] = 0
    with opened([saved(tmp_path, pixels)], cm=8) as document:
        [(_, _, width, height)] = colored_boxes(rendered(document[0]))
    assert (width, height) == pytest.approx((40, 80), abs=TRUE_MM)


def test_each_patch_comes_at_each_size_with_its_noise(tmp_path):
    patches = [saved(tmp_path, reddish(16, 16), "a.png"), saved(tmp_path, reddish(10, 20), "b.png")]
    with opened(patches, cm=["3", "70 mm"], noise=True) as document:
        found = [image for page in document for image in images(page)]
        bounds = np.array([image.get_bounds() for image in found]) * 25.4 / 72
        means = [np.mean(image.get_bitmap().to_pil().convert("RGB"), axis=(0, 1)) for image in found]
        words = "".join(page.get_textpage().get_text_range() for page in document)
    sizes = [(30, 30)] * 2 + [(30, 15)] * 2 + [(70, 70)] * 2 + [(70, 35)] * 2
    assert bounds[:, 2:] - bounds[:, :2] == pytest.approx(np.array(sizes), abs=0.01)
    assert np.array(means[1::2]) == pytest.approx(127.5, abs=20)
    assert words.count("noise (seed 0) for b") == 2


def test_tiles_cut_at_their_marks_join_to_the_whole_patch(tmp_path):
    pixels = reddish(30, 40)
    with opened([saved(tmp_path, pixels)], cm=40) as document:
        pages = [(rendered(page), page.get_textpage().get_text_range()) for page in document]
    whole = {}
    for picture, words in pages:
        [(left, top, width, height)] = colored_boxes(picture)
        x0, x1 = marks(picture[round((top - 3) * PER_MM)]) * PER_MM
        y0, y1 = marks(picture[: round((top + height + 2) * PER_MM), round((left - 2.5) * PER_MM)]) * PER_MM
        assert (width - (x1 - x0) / PER_MM, height - (y1 - y0) / PER_MM) == pytest.approx((5, 5), abs=TRUE_MM)
        [place] = [(r, c) for r in (1, 2) for c in (1, 2) if f"row {r} of 2, column {c} of 2" in words]
        whole[place] = picture[round(y0) : round(y1), round(x0) : round(x1)]
    joined = np.vstack([np.hstack([whole[row, 1], whole[row, 2]]) for row in (1, 2)])
    assert np.array(joined.shape[:2]) / PER_MM == pytest.approx((300, 400), abs=TRUE_MM)
    assert np.abs(joined[5 * PER_MM :: 10 * PER_MM, 5 * PER_MM :: 10 * PER_MM].astype(int) - pixels).max() < 12


@given(
    st.lists(st.builds(Item, st.floats(5, 500), st.floats(5, 500), st.floats(10, 300)), min_size=1, max_size=5),
    st.sampled_from([(210, 297), (148, 210), (610, 910)]),
)
def test_pieces_keep_clear_of_each_other_and_the_rulers_and_lose_nothing(items, paper):
    layout, areas = lay_out(items, paper), [0] * len(items)
    for page in layout.pages:
        boxes = [(p.x - 4, p.y - 4, p.x + p.across.length + 4, p.y + p.down.length + 12) for p in page]
        for index, (left, top, right, bottom) in enumerate(boxes):
            assert min(left - 15, top - 7, layout.paper[0] - 7 - right, layout.paper[1] - 21 - bottom) > -1e-6
            assert all(left >= r or top >= b for _, _, r, b in boxes[:index])
        for piece in page:
            areas[piece.item] += np.ptp(piece.across.kept) * np.ptp(piece.down.kept)
    assert areas == pytest.approx([item.width * item.height for item in items])


def test_a_name_stays_text(tmp_path):
    name = r"Größe (Ω) $x^2$ \n Жук"
    with opened([saved(tmp_path, reddish(8, 8))], cm=1, name=f"{name}\n\U0010fffd") as document:
        assert f"{name} [U+10FFFD]" in document[0].get_textpage().get_text_range()
        assert document.get_metadata_value("Title").startswith(name)


def test_a_users_matplotlib_settings_do_not_change_the_page(tmp_path):
    patches, order = [saved(tmp_path, reddish(8, 8))], Order(cm=[7])
    with matplotlib.rc_context({"savefig.bbox": "tight", "savefig.dpi": 300, "text.color": "white"}):
        unusual = pdf(patches, order)
    assert unusual == pdf(patches, order)


def test_a_file_that_has_changed_is_read_again(tmp_path):
    first = pdf([saved(tmp_path, reddish(8, 8))], Order(cm=[7]))
    assert pdf([saved(tmp_path, reddish(4, 8))], Order(cm=[7])) != first


@pytest.mark.parametrize(
    ("pixels", "order", "words"),
    [
        (reddish(8, 8), {"cm": "5,7"}, "repeat cm"),
        (reddish(8, 8), {"cm": 0}, "0.5"),
        (reddish(8, 8), {"cm": 7, "paper": "b5"}, "unknown paper"),
        (reddish(8, 8), {"cm": 7, "paper": "5x5"}, "14 to 300"),
        (reddish(4000, 1), {"cm": 300}, "over 200 pieces"),
        (reddish(1, 5000), {"cm": 7}, "patch.png: .* 4096"),
        (np.zeros((8, 8, 4)), {"cm": 7}, "transparent"),
    ],
)
def test_what_cannot_be_printed_is_refused_with_its_cause(tmp_path, pixels, order, words):
    with pytest.raises(InvalidError, match=words):
        pdf([saved(tmp_path, pixels)], validate(Order, order))
