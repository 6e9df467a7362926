"""Decides whether a new reference shows the same state of the bench as the run's earlier references."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from labd.core.factors import Values
from labd.core.setups import is_bare, of_the_patch
from labd.core.twins import of_the_light
from labd.rig import views
from labd.rig.flaws import Flaw, Kind
from labd.rig.looks import Look
from labd.rig.references import Baseline, compute_room_fraction
from labd.rig.verdicts import Tolerance, differences

WARM_UP_STEP = 7 / 3
"""In tolerances, so 3.5 % by default: how far a lamp that is warming up moves from one reference to the next."""
WARM_UP_TOTAL = 20 / 3
"""In tolerances, so 10 % by default: how far it moves in all. One measured LED lamp lost 6 %."""


@dataclass(frozen=True)
class Reference:
    setup: int
    placement: int
    values: Values
    """The set-up's manual factors."""
    load_baseline: Callable[[], Baseline]
    """A segment can have hundreds of references, of which only a few are compared."""
    has_trials: bool = False
    """Whether any `ok` trial was measured under it."""


@dataclass(frozen=True)
class BenchChange:
    cause: str
    starts_segment: bool = True
    """False if only the patch was put up again, which concerns its own set-up alone."""


def is_warm_up(earlier: Look, later: Look, tolerance: Tolerance) -> bool:
    """Return whether two successive looks at the reference differ by no more than a lamp's warm-up."""
    return not differences(earlier, later, tolerance.times(WARM_UP_STEP))


def find_bench_change(
    history: list[Reference], current: Reference, tolerance: Tolerance, still: bool
) -> BenchChange | None:
    """Compare `current` with the earlier references of its segment, which `history` has in order.

    Only what no person was asked to change is compared: a manual factor other than the patch or the lamp may move a
    camera or alter the light on purpose.
    """
    baseline = current.load_baseline()
    same_camera = [earlier for earlier in history if not _list_changed_factors(earlier, current, ignore_light=True)]
    if same_camera and (flaw := views.movement(same_camera[0].load_baseline().views, baseline.views, still=False)):
        return BenchChange(str(flaw))
    same_light = [earlier for earlier in history if not _list_changed_factors(earlier, current, ignore_light=False)]
    if same_light and (flaw := _find_light_change(same_light[0], same_light[-1], current, tolerance)):
        return BenchChange(str(flaw))
    return _find_object_change(same_light, current) if still else None


def _list_changed_factors(earlier: Reference, current: Reference, ignore_light: bool) -> list[str]:
    """Return the manual factors, other than the patch's, that a person has set between the two references."""
    values = earlier.values | current.values
    names = values.keys() - of_the_patch(values).keys() - (of_the_light(values).keys() if ignore_light else set())
    is_new_placement = earlier.placement != current.placement
    return [
        name
        for name in names
        if earlier.values.get(name) != current.values.get(name)
        or (is_new_placement and not is_bare({name: values[name]}))
    ]


def _find_light_change(first: Reference, latest: Reference, current: Reference, tolerance: Tolerance) -> Flaw | None:
    baseline = current.load_baseline()

    def get_look(earlier: Reference) -> Look:
        look = earlier.load_baseline().look
        # Another patch can shade the sensor, so across set-ups the cameras decide.
        return replace(look, lux=None) if earlier.setup != current.setup and look.sighted else look

    first_look = get_look(first)
    if not differences(first_look, baseline.look, tolerance):  # As when the lamp has cooled again during a pause.
        return None
    changes = differences(get_look(latest), baseline.look, tolerance.times(WARM_UP_STEP))
    changes = changes or differences(first_look, baseline.look, tolerance.times(WARM_UP_TOTAL))
    if not changes:
        return None
    earlier = latest.load_baseline()
    is_room_darker = (
        earlier.room
        and baseline.room
        and compute_room_fraction(earlier.room, earlier.look) - compute_room_fraction(baseline.room, earlier.look)
        > tolerance.light
    )
    return Flaw(Kind.ROOM_DARKER if is_room_darker else Kind.DRIFT, ", ".join(changes.values()))


def _find_object_change(history: list[Reference], current: Reference) -> BenchChange | None:
    """Compare with the same set-up if it has a reference, and otherwise with an earlier placement of it."""
    candidates = [earlier for earlier in history if earlier.setup == current.setup]
    candidates = candidates or [earlier for earlier in history if earlier.values == current.values]
    if not candidates:
        return None
    anchor = next((earlier for earlier in candidates if earlier.has_trials), candidates[-1])
    before = anchor.load_baseline().views
    after = current.load_baseline().views
    if not (flaw := views.movement(before, after)):
        return None
    if is_bare(of_the_patch(current.values)):
        return BenchChange(str(flaw))

    is_confined: list[bool | None] = [None]
    if bare := next((earlier for earlier in history if is_bare(of_the_patch(earlier.values))), None):
        bare_views = bare.load_baseline().views
        is_confined = [views.is_change_confined_to_patch(bare_views[name], before[name], after[name]) for name in after]
    if anchor.setup != current.setup:  # The patch was put up afresh on request, so a difference alone proves nothing.
        return BenchChange(str(flaw)) if False in is_confined else None
    return BenchChange(str(flaw), starts_segment=False in is_confined or True not in is_confined)
