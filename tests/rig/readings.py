"""Holds stored lux against the virtual bench's own log."""

from tests.audit import COUNT_LUX


def misread(bench, frames):
    """A line for each trial whose `lux_measured` is not the light that its frames were exposed under."""
    assert len(frames)
    logged, wrong = bench.truth().by_sha256(), {}
    for frame in frames.itertuples():
        error, true_lux = min((abs(frame.lux_measured - true.lux), true.lux) for true in logged[frame.sha256])
        if error > max(0.03 * true_lux, 2 * COUNT_LUX):  # It may be a count from a reading that was itself rounded.
            wrong[frame.trial] = f"trial {frame.trial}: {frame.lux_measured:.2f} lx stored for {true_lux:.2f}"
    return list(wrong.values())
