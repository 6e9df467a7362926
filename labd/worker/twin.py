"""The tasks of a twin: fitting one to a run's frames, and asking one what it can render."""

from pathlib import Path
from typing import Any

from labd.core.errors import InvalidError, TooLargeError
from labd.core.factors import Values, quantity
from labd.core.twins import Shot, TwinFacts, of_the_light
from labd.labels.text import about
from labd.twin import fitting
from labd.twin.captures import Capture
from labd.twin.files import packed, read_header, read_responses
from labd.twin.lamps import Lamps, Reading
from labd.twin.numbers import MOST_SETTINGS


def fit(
    shots: list[Shot], known: dict[str, Any], proof: tuple[Path, list[list[Shot]]] | None = None
) -> tuple[bytes, TwinFacts]:
    """Shots of one setting are pooled, so that a setting is held out whole. `proof` is as `proofs.proved` takes it."""
    names = sorted({name for shot in shots for name in shot.values if quantity(name) == "exposure_us"})
    if not known.get("camera") and len(names) > 1:
        raise InvalidError("the shots have several cameras' exposures; say which camera took them")
    exposure = next((name for name in names if known.get("camera") in {None, name.rpartition(".")[0]}), None)
    unused = {"paper_hue", *names} - {exposure}
    pools: dict[tuple[Any, ...], list[Shot]] = {}
    for shot in shots:
        if shot.sources:
            own = sorted(item for item in of_the_light(shot.values).items() if item[0] not in unused)
            pools.setdefault(tuple(own), []).append(shot)
    if not pools:
        raise InvalidError("a twin needs frames, and there are none")
    if len(pools) > MOST_SETTINGS:
        raise TooLargeError(f"a twin is fitted from at most {MOST_SETTINGS} settings, not {len(pools)}")
    readings = [Reading(dict(own), pool[0].level_set, pool[0].lux_measured) for own, pool in pools.items()]
    captures = [
        Capture.read(dict(own), [source for shot in pool for source in shot.sources]) for own, pool in pools.items()
    ]
    header, responses = fitting.fit(captures, lambda used: Lamps.of([readings[i] for i in used], exposure), known)
    if proof:
        from labd.twin.model import Twin  # With torch, which a fit does not otherwise need.
        from labd.worker.proofs import proved

        with about(f"proof, in the camera {header.facts.camera}"):
            header = proved(Twin.of(header, responses), *proof)
    return packed(header, responses), header.facts


def describe(file: Path) -> TwinFacts:
    """It reads the whole file, so that a damaged one is refused before a run starts."""
    header = read_header(file)
    read_responses(file, header)
    return header.facts


def check(file: Path, settings: list[Values]) -> list[str | None]:
    """For each, why it is an extrapolation. One that cannot be rendered at all is an error."""
    lighting = read_header(file).lighting
    keys = [tuple((of_the_light(each) if isinstance(lighting, Lamps) else each).items()) for each in settings]
    reasons = {key: lighting.extrapolation(dict(key)) for key in dict.fromkeys(keys)}
    return [reasons[key] for key in keys]
