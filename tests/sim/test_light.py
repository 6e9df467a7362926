"""The light as a function of time. No clock runs here: every time is given."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.sim.bulb import Bulb, Command
from labd.sim.photometry import lux_and_xy
from labd.sim.records import interpret
from labd.sim.room import Room
from labd.sim.stream import BufferQueue
from labd.sim.truth import TrueFault, TruthLog, nominal, read_truth
from labd_drivers.colors import PRESETS, Kelvin

WARM, RED, BLUE = (0.4599, 0.4106), (0.66, 0.32), (0.17, 0.05)


def lux(bulb, time):
    return bulb.light(time).sum()


def xy(bulb, time):
    return lux_and_xy(bulb.light(time))[1]


def lamp_lux(level_percent, color):
    return nominal(level_percent, color)[0] - nominal(0, color)[0]


@pytest.mark.parametrize("name", ["warm-glow", "warm-white", "sunrise", "cool-white", "cool-daylight", "cold-sky"])
def test_every_white_spans_4_to_61_lux_with_room_to_spare(name):
    assert nominal(0.1, PRESETS[name])[0] < 2
    assert 66 < nominal(100, PRESETS[name])[0] < 80


def test_blue_is_the_weakest_colour_and_still_gives_several_lux():
    weakest = min(PRESETS.values(), key=lambda preset: nominal(100, preset)[0])
    assert weakest.name == "blue"
    assert 4 < nominal(100, weakest)[0] < 12


@given(st.integers(1, 214), st.sampled_from([*PRESETS.values(), Kelvin(2700)]))
def test_forty_steps_double_the_light(level, color):
    assert lamp_lux((level + 40) / 2.54, color) == pytest.approx(2 * lamp_lux(level / 2.54, color))


@pytest.mark.parametrize("preset", PRESETS.values(), ids=str)
def test_the_bulb_can_give_every_preset(preset):
    bulb = Bulb(254, speed=1)
    bulb.receive(interpret({"5706": preset.hex})[0], 0)
    assert xy(bulb, 1) == pytest.approx(preset.xy, abs=1e-4)


def test_room_light_mixes_with_the_lamp_by_the_centre_of_gravity_law():
    room_lux, room_xy = nominal(0, PRESETS["blue"])
    total_lux, total_xy = nominal(50, PRESETS["blue"])
    weights = room_lux / room_xy[1], (total_lux - room_lux) / BLUE[1]
    assert room_lux == pytest.approx(0.4)
    assert total_xy == pytest.approx(
        [(weights[0] * a + weights[1] * b) / sum(weights) for a, b in zip(room_xy, BLUE, strict=True)]
    )


def test_a_change_begins_on_arrival_and_fades_for_half_a_second():
    bulb = Bulb(100, speed=1)
    bulb.receive(interpret({"5851": 140, "5712": 0})[0], 10)
    before = lux(bulb, 0)
    assert [lux(bulb, time) / before for time in (10, 10.25, 10.5, 11)] == pytest.approx([1, 2**0.5, 2, 2], rel=1e-3)


def test_switching_on_takes_a_second_longer():
    bulb = Bulb(0, speed=1)
    bulb.receive(Command(on=True, level=200), 10)
    assert lux(bulb, 11) == 0 < lux(bulb, 11.4) < 0.6 * lux(bulb, 11.5)
    assert lux(bulb, 11.5) == pytest.approx(lux(bulb, 12), rel=1e-3)


@pytest.mark.parametrize(("color", "level", "droop"), [(WARM, 254, 0.02), (RED, 254, 0.03), (WARM, 214, 0.01)])
def test_the_bulb_droops_with_its_power_over_ten_minutes(color, level, droop):
    bulb = Bulb(0, speed=10)
    bulb.force(level, color, 0)
    lost = [1 - lux(bulb, time) / lux(bulb, 0) for time in (60, 6000)]
    assert lost == pytest.approx([droop * (1 - 1 / math.e), droop], rel=0.1)


def test_an_exposure_that_straddles_a_change_gets_the_mean_light():
    room = Room(1, speed=1)
    room.bulbs["lamp"].force(0, WARM, 5)
    before, across, after = (room.during(start, start + 0.02).total.sum() for start in (4, 4.99, 6))
    assert across == pytest.approx((before + after) / 2)


def test_a_level_beside_a_colour_is_dropped_only_with_a_transition():
    for transition, level in ((10, 100), (0, 200)):
        bulb = Bulb(100, speed=1)
        bulb.receive(interpret({"5851": 200, "5706": "dc4b31", "5712": transition})[0], 0)
        assert bulb.level.at(5) == level
        assert xy(bulb, 5) == pytest.approx(RED, abs=1e-3)


def test_a_colour_sent_while_off_is_lost():
    bulb = Bulb(0, speed=1)
    bulb.receive(Command(xy=RED), 0)
    bulb.receive(Command(on=True), 2)
    assert xy(bulb, 5) == pytest.approx(WARM, abs=1e-3)


def test_even_off_is_ignored_during_a_colour_fade():
    for arrival, level in ((0.4, 100), (0.6, 0)):
        bulb = Bulb(100, speed=1)
        bulb.receive(Command(xy=RED), 0)
        bulb.receive(Command(on=False), arrival)
        assert bulb.level.at(5) == level


def test_a_colour_cuts_a_level_fade_short():
    bulb = Bulb(100, speed=1)
    bulb.receive(Command(level=200), 0)
    bulb.receive(Command(xy=RED), 0.25)
    assert bulb.level.at(5) == 150


def test_red_by_hue_comes_out_blue_while_the_record_says_red():
    command, record = interpret({"5707": 0, "5708": 65279})
    assert command.xy == BLUE
    assert record["5709"] / 65536 == pytest.approx(0.64, abs=0.01)


def test_too_much_saturation_gives_no_light():
    bulb = Bulb(200, speed=1)
    bulb.receive(interpret({"5707": 20000, "5708": 65400})[0], 0)
    assert lux(bulb, 1) == 0


def test_odd_values_are_taken_without_complaint():
    assert interpret({"5851": -1})[0].level == 254
    assert interpret({"5851": 0})[1] == {"5850": 0, "5851": 1}
    assert interpret({"5706": "ff0000"})[0].xy == (0.5056, 0.4152)
    assert interpret({"5709": 30000})[0].xy is interpret({"5711": 300})[0].xy is None


def test_four_old_frames_come_after_a_pause():
    queue = BufferQueue(0, 1)
    assert [queue.take(100.5, 1) for _ in range(6)] == [2, 3, 4, 5, 101, 102]


def test_the_log_is_bounded_and_keeps_its_newest_lines(tmp_path):
    log = TruthLog(tmp_path, limit_bytes=2000)
    for start in range(500):
        log.write(TrueFault("shadow", start, start + 1, None, None))
    log.close()
    starts = [fault.start for fault in read_truth(tmp_path).faults]
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 4000
    assert len(starts) > 20
    assert starts == list(range(500 - len(starts), 500))
