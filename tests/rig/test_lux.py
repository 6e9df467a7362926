import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from labd.core.setpoints import Lamp, Setpoint
from labd.rig.commands import commands
from labd.rig.lux import correction, next_step, step_after_miss, unrounded
from labd.rig.visits import SEARCH_TRIES
from labd_drivers.colors import PRESETS, Kelvin

CURVES = {
    "exponential": lambda step: 0.4 + 2 ** (step / 40),
    "linear": lambda step: 2 + step * 0.3,
    "square": lambda step: 0.1 + (step / 28) ** 2,
}


@given(st.sampled_from(list(CURVES)), st.floats(0.2, 150), st.integers(1, 254))
def test_the_search_finds_the_nearest_step_on_any_dimmer(name, target, step):
    curve, tried = CURVES[name], {}
    while step is not None:
        assert step not in tried
        tried[step] = curve(step)
        step = next_step(target, tried, 254)
    assert min(abs(lux - target) for lux in tried.values()) == min(abs(curve(each) - target) for each in range(1, 255))
    assert len(tried) <= SEARCH_TRIES


@given(st.integers(5, 54), st.sampled_from([-1, 1]), st.floats(0.51, 0.6))
def test_one_turn_after_a_narrow_miss_brings_the_light_into_the_targets_count(counts, side, counts_off):
    count, target = 1 / 1.2, counts / 1.2
    light = target + side * counts_off * count
    turned = step_after_miss(target, 150, round(light / count) * count, 254, count) - 150
    assert round(light * 2 ** (turned / 40) / count) == counts


def test_coloured_light_is_uncorrected_unless_it_has_a_factor():
    def of(color, **factors):
        return correction(Setpoint((Lamp("lamp", 50, color),), ()), factors)

    assert of(PRESETS["blue"]) == of(PRESETS["yellow"]) == (1, True)
    assert of(PRESETS["blue"], blue=0.5) == (0.5, False)
    assert of(PRESETS["warm-white"]) == of(PRESETS["cold-sky"]) == of(Kelvin(2700)) == (1, False)


def test_a_colour_is_sent_after_switching_on_and_at_the_clearer_level():
    def parts(before, level):
        believed = None if before is None else Lamp("lamp", before, PRESETS["lime"])
        sent = commands(believed, Lamp("lamp", level, PRESETS["blue"]), 254, clearest_level=60)
        return ["color" if command.state.color else "level" for command in sent]

    assert parts(None, 5) == parts(0, 5) == parts(5, 50) == parts(100, 50) == ["level", "color"]
    assert parts(50, 5) == parts(50, 100) == ["color", "level"]
    assert parts(50, 50.1) == ["color"]
    assert parts(50, 0) == ["level"]


def test_readings_in_several_colours_are_together_finer_than_one_count():
    true = 0.4 + np.outer(np.linspace(0.1, 1, 20), 2 ** np.linspace(0, 6.3, 8))
    read = np.round(true / 0.83) * 0.83
    assert np.abs(unrounded(read, 0.83) - true).mean() < 0.65 * np.abs(read - true).mean()
    unrelated = np.random.default_rng(0).uniform(0, 70, (5, 8))
    assert np.abs(unrounded(unrelated, 0.83) - unrelated).max() <= 0.416
