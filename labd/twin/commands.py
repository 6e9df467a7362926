"""What `labd twin render` does, once torch may be imported."""

from pathlib import Path

from labd.core.errors import InvalidError, nearest
from labd.core.factors import Values
from labd.core.placing import Placement
from labd.imaging.prints import read_print
from labd.imaging.reading import Rgb
from labd.imaging.tensors import to_tensor
from labd.imaging.validation import validate_image
from labd.labels.text import about
from labd.twin import frames
from labd.twin.model import Twin


def loaded(file: Path, setting: Values) -> Twin:
    with about(file.name):
        twin = Twin.load(file)
    for name in setting.keys() - twin.facts.factors:
        raise InvalidError(f'--set: the twin has no "{name[:100]}": {nearest(name, twin.facts.factors)}')
    return twin


def rendered(
    file: Path,
    setting: Values,
    seed: int | None,
    patch: Path | None,
    size: tuple[float, bool],
    at: list[tuple[float, bool]],
    rotations: list[float],
) -> tuple[Rgb, str | None]:
    """With why it is an extrapolation. A length is a number, and whether that is a percentage of the picture."""
    twin = loaded(file, setting)
    printed, corners, frame = None, [], (twin.facts.width, twin.facts.height)
    if patch:
        with about(patch.name):
            validate_image(patch)
            printed = to_tensor(read_print(patch))
        x, y, width = (
            number * whole / 100 if percent else number
            for (number, percent), whole in zip([*at, size], [*frame, frame[0]], strict=True)
        )
        if not (0 <= x <= frame[0] and 0 <= y <= frame[1] and 1 <= width <= 4 * frame[0]):
            raise InvalidError(f"the patch's centre and size must suit a picture of {frame[0]} × {frame[1]}")
        corners = [Placement(x, y, width, width * printed.shape[1] / printed.shape[2], *rotations).corners(frame)]
    return frames.frame(twin, setting, printed, corners, seed), twin.extrapolation(setting)
