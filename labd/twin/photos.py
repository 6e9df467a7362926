"""A twin from photos, and a CSV that says how much of each lamp's light each one had."""

import logging
from pathlib import Path

from labd.core.errors import InvalidError, TooLargeError, nearest
from labd.core.factors import Value, Values, describe
from labd.core.scoring import Source
from labd.core.twins import MOST_FRAMES
from labd.imaging import sources
from labd.imaging.reading import opened
from labd.imaging.validation import validate_image
from labd.labels import factors, sheets
from labd.labels.index import Index
from labd.labels.numbers import is_number, read_number
from labd.labels.text import about
from labd.twin import fitting
from labd.twin.alignment import align_photos
from labd.twin.captures import Capture
from labd.twin.columns import Columns
from labd.twin.files import Header
from labd.twin.numbers import MOST_LIGHTS, MOST_SETTINGS, Floats

USUAL_PIXELS = 1920 * 1080

_logger = logging.getLogger(__name__)


def read_sheet(sheet: Path) -> list[tuple[Values, list[Path]]]:
    """Each setting with its photos, which are named from the sheet's folder. An empty cell is a lamp that is off."""
    with about(sheet.name), opened(sheet) as stream:
        data = stream.read(factors.MAX_BYTES + 1)
        rows = factors.read_factors(data)
        names = list(dict.fromkeys(name for row in rows.values() for name in row))
        if len(names) > MOST_LIGHTS:
            raise TooLargeError(
                f"{sheet.name}: a twin can have {MOST_LIGHTS} lights, and this has {len(names)} columns"
            )
        _check_amounts_are_known(data, names)
        row_by_photo: dict[Path, str] = {}
        pools: dict[tuple[float | str, ...], list[Path]] = {}
        for file, row in rows.items():
            with about(file[:200]):
                if not row.keys() & set(names):
                    raise InvalidError("its row gives no amount of light; write 0 if every lamp was off")
                amounts = tuple(Columns.amount({name: _number(row.get(name, 0))}, name, 0) for name in names)
                photo = _found(sheet.parent, file)
                if (first_row := row_by_photo.setdefault(photo.resolve(), file)) != file:
                    raise InvalidError(f'the row of "{first_row[:200]}" names the same photo; keep one')
                pools.setdefault(amounts, []).append(photo)
            if len(pools) > MOST_SETTINGS:
                raise TooLargeError(f"{sheet.name}: a twin is fitted from at most {MOST_SETTINGS} settings; keep fewer")
        if len(pools) < 2:
            raise InvalidError("every photo has the same light; a twin needs at least two settings")
    return [(dict(zip(names, amounts, strict=True)), files) for amounts, files in pools.items()]


def fit(
    photos: list[tuple[Values, list[Path]]], width: int | None = None, hold_out: bool = True
) -> tuple[Header, Floats]:
    """With no `width`, photos of more than two megapixels are scaled down to that."""
    settings = [setting for setting, _ in photos]
    for setting, files in photos:
        if len(files) > MOST_FRAMES:
            _logger.warning(
                "Only the first %d of the %d photos of %s are used.", MOST_FRAMES, len(files), describe(setting)
            )
    size = _validate_photos([file for _, files in photos for file in files[:MOST_FRAMES]])
    if width is None and size[0] * size[1] > USUAL_PIXELS:
        width = int((USUAL_PIXELS * size[0] / size[1]) ** 0.5)
    width = width if width and width < size[0] else None
    groups = [[Source(file, width=width, srgb=True) for file in files[:MOST_FRAMES]] for _, files in photos]
    alignment = align_photos(groups)
    for note in alignment.describe_changes():
        _logger.warning(note)
    captures = [
        Capture.read(setting, group, alignment.read_aligned) for setting, group in zip(settings, groups, strict=True)
    ]
    return fitting.fit(captures, lambda used: Columns.of([settings[index] for index in used]), {}, hold_out)


def _check_amounts_are_known(data: bytes, names: list[str]) -> None:
    """Reject a cell such as `?`, which `read_factors` omits like an empty cell, and which would then be read as 0."""
    for line, cells in sheets.read_sheet(data, factors.FILE_COLUMNS, "").rows():
        for name in names:
            if cells.get(name, "").lower() in sheets.NO_NUMBER:
                raise InvalidError(
                    f'line {line}, column "{name}": "{cells[name]}" is an unknown amount; '
                    "give the amount, write 0 if the lamp was off, or delete the row"
                )


def _validate_photos(files: list[Path]) -> tuple[int, int]:
    """Check that every photo can be measured and that all have one size, and return their width and height."""
    sizes = []
    maxima = []
    for file in files:
        with about(file.name):
            validate_image(file, check_sample_range=False)
            pixels = sources.read(Source(file, srgb=True))
            sizes.append((pixels.shape[1], pixels.shape[0]))
            maxima.append(pixels.max())
            if sizes[-1] != sizes[0]:
                comparison = "it is {} × {}, and {} is {} × {}".format(*sizes[-1], files[0].name, *sizes[0])
                raise InvalidError(f"{comparison}; use one camera at one size")
    # Dark photos are expected here, so only the brightest can show that the samples do not fill their range.
    brightest = files[maxima.index(max(maxima))]
    with about(brightest.name):
        validate_image(brightest)
    return sizes[0]


def _number(cell: Value) -> Value:
    """A shutter's 1/250 makes its whole column text."""
    if not isinstance(cell, str) or not all(map(is_number, parts := cell.replace(" ", "").split("/", 1))):
        return cell
    above, below = (read_number(part, set()) for part in [*parts, "1"][:2])
    return above / below if below else cell


def _found(folder: Path, name: str) -> Path:
    """A sheet from another system may have its separators, another case, and accents written apart."""
    path = folder / name.replace("\\", "/")
    if path.is_file():
        return path
    beside = {each.name: each for each in path.parent.glob("*") if each.is_file()}
    if not (found := Index(beside).find(path.name)):
        raise InvalidError(f"there is no such photo in {path.parent}: {nearest(path.name, sorted(beside)[:100])}")
    return found
