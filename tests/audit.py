"""Holds stored frames against the virtual bench's own log of the light that they were exposed under."""

import math

from labd.core.setpoints import color_of
from labd.sim.truth import nominal

COUNT_LUX = 1 / 1.2  # The BH1750's.


def fault_of(true, level, color, lux=None):
    """What is wrong with a frame that is labelled with this setpoint, if anything."""
    wanted_lux, wanted_xy = nominal(level, color)
    wanted_lux = lux or wanted_lux
    if abs(true.lux - wanted_lux) > max(0.03 * wanted_lux, COUNT_LUX):
        return f"{true.lux:.2f} lx for {wanted_lux:.2f}"
    if math.dist(true.xy, wanted_xy) > 0.01:
        return f"xy {true.xy} for {wanted_xy}"
    return "frozen" if true.frozen else "damaged" if true.damaged else None


def list_mixed_summaries(served, run):
    """Return the keys of each row of `summaries` whose frames have several `view` values in the bench's log."""
    frames = served.lab.frames(run=run)
    logged = served.bench.truth().by_sha256()
    # The rows with `by=[]` pool the most, so every other grouping is covered too.
    views = frames.sha256.map(lambda sha256: logged[sha256][0].view).groupby([frames.segment, frames.camera]).nunique()
    return views.index[views > 1].tolist()


def mislabelled(served, run):
    """A line for each frame of an ok trial that the bench's log contradicts."""
    frames = served.lab.frames(run=run).merge(served.lab.trials(run=run, columns=["trial", "level_set"]))
    assert len(frames)
    logged = served.bench.truth().by_sha256()  # Only now, since a run that has just been cancelled may add a trial.
    wrong = []
    for frame in frames.to_dict("records"):
        given = {name: value for name, value in frame.items() if value == value}
        faults = [
            fault_of(true, frame["level_set"], color_of(given), given.get("lux")) for true in logged[frame["sha256"]]
        ]
        # A frozen camera repeats a frame that was good when it was first sent.
        if all(faults):
            wrong.append(f"trial {frame['trial']}, {color_of(given)} at {frame['level_set']} %: {faults[0]}")
    return wrong
