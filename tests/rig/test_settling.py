import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from labd.rig.looks import COLUMNS, ROWS
from labd.rig.settling import Settling, Timing

SCENE = np.random.default_rng(0).uniform(0.05, 0.5, (ROWS, COLUMNS, 3))
FRAME_S = 1 / 30
TIMING = Timing(accepted=0, latency_s=0.4, fade_s=0.5)


def settle(light, timing=TIMING, glitch_at=None):
    """`light` gives each channel's light at a time; the command was accepted at 0."""
    settling = Settling(["cam"], timing, threshold=0.006)
    for number in range(-1, 1000):
        at = number * FRAME_S
        cells = (255 * np.clip(SCENE * (0.3 if number == glitch_at else light(at)), 0, 1) ** (1 / 2.2)).astype(
            np.float32
        )
        if settled := settling.add("cam", at - 0.01, at, cells):
            return settled
    raise AssertionError("it never decided")


def fade(begins, lasts, to):
    return lambda at: np.asarray(to) ** np.clip((at - begins) / lasts, 0, 1)


@given(st.floats(0.1, 0.4), st.sampled_from([0.1, 0.5, 0.97, 1.017, 1.05, 2, 50]))
def test_light_never_counts_as_settled_before_its_fade_is_over(latency_s, ratio):
    settled = settle(fade(latency_s, 0.5, ratio))
    assert settled.seen
    assert latency_s + 0.5 <= settled.at <= latency_s + (0.65 if abs(np.log(ratio)) > 0.5 else 0.9)


def test_a_change_of_colour_at_equal_brightness_is_seen():
    assert settle(fade(0.2, 0.5, [1.2, 0.94, 0.8])).seen


def test_a_change_that_comes_late_or_fades_long_is_waited_for():
    assert settle(fade(1.5, 0.5, 2)).at >= 2
    assert settle(fade(0.2, 2, 2)).at >= 2.2 - 2 * FRAME_S


def test_when_nothing_shows_the_longest_change_is_waited_out():
    settled = settle(lambda at: 1, Timing(0, 0.4, 0.5, switch_on_s=1, patient=False))
    assert not settled.seen
    assert 1.9 <= settled.at < 2


def test_one_bad_frame_is_not_taken_for_the_change():
    assert not settle(lambda at: 1, glitch_at=1).seen


def test_a_light_that_never_holds_still_ends_the_wait():
    assert settle(lambda at: 1 + 0.3 * (at * 7 % 1)).at < 6


def test_the_first_part_of_a_command_is_not_taken_for_the_whole():
    # The bulb comes on at its old level at once, and the new level, accepted at 0.6 s, arrives 0.4 s later.
    def light(at):
        return fade(0.02, 0.5, 2)(at) * fade(1.0, 0.5, 0.7)(at)

    assert settle(light, Timing(accepted=0.6, latency_s=0.4, fade_s=0.5)).at >= 1.5
