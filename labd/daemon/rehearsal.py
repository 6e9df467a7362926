"""What a plan would take: its time, its disk and its people. Every plan is rehearsed; a dry run stops there."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

from labd.core.clock import daily_window, next_time, now, parse_when, window
from labd.core.conditions import Design
from labd.core.errors import InvalidError, TooLargeError
from labd.core.factors import Values, describe, show
from labd.core.plans import ON_THE_RIG, Plan
from labd.core.plans.rig import CalibrationPlan, PhysicalPlan
from labd.core.runs import DryRun, Prompt, State
from labd.core.setpoints import Setpoint, setpoint_of
from labd.core.setups import Standing, instruction, is_bare
from labd.daemon.house import House
from labd.daemon.kinds.job import Layout
from labd.rig import lux
from labd.rig.calibration import Calibration
from labd.rig.forecast import Pace, choosing_exposures_s, durations_s
from labd.rig.physical import reference_of, shape
from labd.store import rigs, runs

BYTES_PER_PIXEL = {"jpeg": 0.17, "bgr": 1.8}
"""Of a stored frame: typical of a webcam's JPEG, and of PNG."""
MAX_STEP_BYTES = 2 * 10**9
MOST_LISTED = 200
OPENING_S = 1


def of_computed(house: House, plan: Plan, layout: Layout) -> DryRun:
    return DryRun(
        kind=plan.kind,
        simulated=plan.kind != "media",
        conditions=len(layout.design.conditions),
        steps=len(layout.design.steps),
        frames=len(layout.design.steps),
        held=_held(layout.design),
        duration_s=layout.duration_s,
        starts_at=_opening(house, plan.start_at, None),
        notes=layout.notes,
    )


def of_sweep(
    db: Connection,
    house: House,
    plan: PhysicalPlan | CalibrationPlan,
    sweep: PhysicalPlan,
    design: Design,
    calibration: Calibration | None,
) -> DryRun:
    rig, lights = house.rig, list(house.rig.devices.lights)
    setpoints = [setpoint_of(condition.values, lights) for condition in design.conditions]
    reference = setpoint_of(reference_of(design.conditions, shape(rig, calibration)), lights)
    rig.devices.check(reference, *setpoints)
    calibration = calibration if plan is sweep else None
    disk_bytes = _disk_bytes(house, sweep, reference.cameras, len(design.steps))

    def known(setpoint: Setpoint) -> bool:
        return calibration is not None and calibration.covers(reference) and calibration.covers(setpoint)

    pace = Pace.of(rig, sweep.frames, reference)
    seconds = durations_s(design.steps, setpoints, pace, known)
    seconds[1] += OPENING_S / house.settings.speed + (0 if plan is sweep else choosing_exposures_s(pace))
    opens = _opening(house, plan.start_at, sweep.stop_by)
    starts_at = _after_queue(db, house, plan.priority, opens)
    standing = rigs.standing(db, house.name)
    prompts, finishes_at = _timetable(house, sweep, design, standing, seconds, starts_at)
    corrections = house.settings.lux_correction
    uncorrected = {str(lamp.color) for s in setpoints if lux.correction(s, corrections)[1] for lamp in s.lit}
    return DryRun(
        kind=plan.kind,
        simulated=house.settings.simulated,
        conditions=len(design.conditions),
        steps=len(design.steps),
        frames=len(design.steps) * sweep.frames * len(reference.cameras),
        held=_held(design),
        duration_s=round(sum(seconds.values()), 1),
        starts_at=starts_at,
        finishes_at=finishes_at,
        disk_bytes=disk_bytes,
        calibration=calibration.version if calibration else None,
        unreachable=_unreachable(setpoints, calibration, house),
        uncorrected=sorted(uncorrected)[:MOST_LISTED] if rig.devices.sensors else [],
        prompts=prompts[:MOST_LISTED],
        notes=_slips(sweep, design, opens)
        + rig.caveats(setpoints)
        + _notes(plan is sweep and not all(map(known, setpoints)) and bool(lights), design, standing.values, prompts),
    )


def _held(design: Design) -> Values:
    first = design.conditions[0].values
    return {name: value for name, value in first.items() if all(c.values.get(name) == value for c in design.conditions)}


def _opening(house: House, start_at: str | None, stop_by: str | None) -> datetime:
    zone, at = house.settings.timezone, now()
    if start_at and next_time(parse_when(start_at), at, zone) < at - timedelta(hours=1):
        raise InvalidError(f"start_at: {start_at} is in the past")
    if stop_by and stop_by == start_at:
        raise InvalidError("stop_by: this is the same time as start_at")
    opens, closes = window(start_at, stop_by, at, zone)
    if closes and closes <= opens:
        raise InvalidError(f"stop_by: {stop_by} is over before the run could start")
    return opens


def _after_queue(db: Connection, house: House, priority: int, opens: datetime) -> datetime:
    """Plays the queue forward until it is this plan's turn."""
    ahead = [(run["not_before"] or now(), run) for run in runs.queue(db, house.name, ON_THE_RIG)]
    clock = now()
    while True:
        ready = [entry for entry in ahead if entry[0] <= clock or entry[1]["state"] != State.QUEUED]
        first = ready[0][1] if ready else None
        if opens <= clock and not (first and (first["state"] != State.QUEUED or first["priority"] >= priority)):
            return clock
        if first:
            ahead.remove(ready[0])
            clock += timedelta(seconds=(first["step_s"] or 0) * (first["steps"] - first["steps_ok"]))
        else:
            clock = min([opens, *(at for at, _ in ahead)])


def _timetable(
    house: House, plan: PhysicalPlan, design: Design, standing: Standing, seconds: dict[int, float], clock: datetime
) -> tuple[list[Prompt], datetime | None]:
    """When a person is needed, if each answers at once; and when it all ends, if it does."""
    firsts = {step.setup: step for step in reversed(design.steps)}
    setups = {number: design.conditions[firsts[number].condition].setup for number in sorted(firsts)}
    planned = any(setups.values()) or bool(plan.manual)
    ready = None
    if not standing.doubtful:
        ready = next((number for number, wanted in setups.items() if wanted == standing.values or not planned), None)
    zone, prompts = house.settings.timezone, []
    for number in sorted(setups, key=lambda number: number != ready):
        if number != ready:
            wanted = setups[number] if planned else standing.values
            prompts.append(Prompt(at=clock, instruction=instruction(wanted, standing, firsts[number].placement)))
        standing, left = Standing(values=setups[number]), timedelta(seconds=seconds[number])
        while plan.stop_by:
            clock, closes = daily_window(plan.start_at, plan.stop_by, now(), clock, zone)
            if not closes or closes <= clock or clock > now() + timedelta(days=1000):
                return prompts, None
            if clock + left <= closes:
                break
            clock, left = closes, left - (closes - clock)
        clock += left
    return prompts, clock


def _disk_bytes(house: House, plan: PhysicalPlan, cameras: list[str], steps: int) -> int:
    modes = [house.rig.devices.cameras[name].settings for name in cameras]
    raw = [getattr(mode, "format", "jpeg") == "bgr" for mode in modes]
    pixels = [mode.width * mode.height for mode in modes]
    frame_set = sum(count * BYTES_PER_PIXEL["bgr" if own else "jpeg"] for count, own in zip(pixels, raw, strict=True))
    if frame_set * plan.frames > MAX_STEP_BYTES:
        raise TooLargeError(f"frames: a step is held in memory, and may have {int(MAX_STEP_BYTES / frame_set)} at most")
    kept = plan.frames if plan.keep_frames is None else min(plan.frames, plan.keep_frames)
    needed = int(frame_set * (steps * kept + plan.frames - kept))
    free = house.files.free_bytes() - house.settings.min_free_gb * 1e9
    if needed > free and not house.bucket:
        raise InvalidError(
            f"this plan needs about {needed / 1e9:.3g} GB, and the disk has {max(free, 0) / 1e9:.3g} GB above "
            "min_free_gb; take fewer frames, set keep_frames, or free some disk"
        )
    return needed


def _unreachable(setpoints: list[Setpoint], calibration: Calibration | None, house: House) -> list[str]:
    found: dict[str, None] = {}
    factors = house.settings.lux_correction
    for setpoint in setpoints:
        if setpoint.lux and calibration and (curve := calibration.curve(setpoint)):
            low, high = curve.lux_range()
            target = setpoint.lux / lux.correction(setpoint, factors)[0]
            if not lux.on_target(min(max(target, low), high), target, house.rig.tolerance.count_lux, 1):
                found[lux.out_of_reach(setpoint, low, high, factors)] = None
    return list(found)[:MOST_LISTED]


def _slips(plan: PhysicalPlan, design: Design, opens: datetime) -> list[str]:
    """What a plan is allowed to do, and may not have meant."""
    patches = {show(each.values.get("patch", "none")).lower() for each in design.conditions}
    real = [patch for patch in patches if not is_bare({"patch": patch})]
    has_control = any(patch.startswith("noise") for patch in real)
    has_one_unit = plan.repeats == plan.placements == 1
    doubts = {
        "The present time lies between start_at and stop_by, so the run can start at once.": plan.start_at
        and plan.stop_by
        and opens <= now(),
        "No patch is named noise, so the control rule cannot be applied.": real and not has_control,
        "With one repeat and one placement, every verdict of the control rule is inconclusive.": has_control
        and has_one_unit,
        "There is no detector, so the images that are not kept can never be scored.": plan.keep_frames is not None
        and not plan.detectors,
    }
    return [note for note, so in doubts.items() if so]


def _notes(uncalibrated: bool, design: Design, standing: Values, prompts: list[Prompt]) -> list[str]:
    notes = []
    if uncalibrated:
        notes.append("Setpoints that no calibration covers are surveyed first, and their lux range is not known yet.")
    if standing and not design.conditions[0].manual:
        notes.append(f"The run will be labelled as the bench was left: {describe(standing)}.")
    if len(prompts) > MOST_LISTED:
        notes.append(f"A person is needed {len(prompts)} times; the first {MOST_LISTED} are listed.")
    return notes
