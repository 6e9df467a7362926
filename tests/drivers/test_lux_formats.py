import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from labd_drivers.lux import cl200a, modbus
from labd_drivers.lux.lines import SKETCHES, interpret
from labd_drivers.lux.sketch import SketchSettings


def tsl(full, lux):
    return f"[ 5120 ms ] IR: 0  Full: {full}  Visible: {full}  Lux: {lux}"


@pytest.mark.parametrize(
    ("sketch", "line", "lux"),
    [
        ("bh1750", "Light: 61.67 lx", 61.67),
        ("bh1750", "Light: 0.00 lx", 0),
        ("tsl2591", "[ 5120 ms ] IR: 120  Full: 1100  Visible: 980  Lux: 47.496145", 47.496145),
        ("tsl2591", tsl(0, "nan"), 0),
        ("veml7700", "lux: 61.29", 61.29),
    ],
)
def test_stock_readings_are_understood(sketch, line, lux):
    assert interpret(SKETCHES[sketch], line) == lux


@pytest.mark.parametrize(
    ("sketch", "line", "fault"),
    [
        ("bh1750", "Light: -1.00 lx", "reported -1.00"),
        ("bh1750", "Light: -2.00 lx", "reported -2.00"),
        ("bh1750", "Light: ovf lx", "reported ovf"),
        ("bh1750", "Light: inf lx", "reported inf"),
        ("bh1750", "Light: 54612.50 lx", "saturated"),
        ("bh1750", "[BH1750] Device is not configured!", "cannot reach"),
        ("bh1750", "\ufffd\x00BH1750 Test begin", "restarted"),
        ("tsl2591", tsl(12, "nan"), "reported nan"),
        ("tsl2591", tsl(65535, "-1.000000"), "saturated"),
        ("veml7700", "lux: 30198.53", "saturated"),
        ("veml7700", "Sensor not found", "cannot reach"),
    ],
)
def test_a_fault_is_never_a_number(sketch, line, fault):
    assert fault in interpret(SKETCHES[sketch], line)


def test_the_saturation_that_the_tsl2591_library_misses_at_100_ms_is_caught():
    line = tsl(37888, "6000.000000")
    assert interpret(SketchSettings(port="p", sketch="tsl2591", integration_s=0.1).resolved(), line) == "saturated"
    assert interpret(SKETCHES["tsl2591"], line) == 6000


@pytest.mark.parametrize(
    "line", ["Max Value:    88000.00 lux", "raw ALS: 133", "** Low threshold", "Light: 12", "Light: 1Light: 6.67 lx"]
)
def test_other_lines_with_numbers_are_not_readings(line):
    assert [interpret(sketch, line) for sketch in SKETCHES.values()] == [None] * 3


@given(st.text() | st.floats().map(str))
def test_a_labs_own_pattern_gives_only_possible_lux(text):
    meaning = interpret(SketchSettings(port="p", pattern="(?P<lux>.+)?", count_lux=1).resolved(), text)
    assert not isinstance(meaning, float) or 0 <= meaning < math.inf


def test_noise_that_decodes_to_a_foreign_digit_is_not_a_number():
    own = SketchSettings(port="p", pattern=r"Light: (?P<lux>\S+) lx", count_lux=1).resolved()
    line = b"Light: \xd9\xa3.67 lx".decode()
    assert interpret(SKETCHES["bh1750"], line) is None
    assert interpret(own, line).startswith("the sensor reported")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({}, "either sketch"),
        ({"sketch": "bh1750", "pattern": "(?P<lux>.*)"}, "either sketch"),
        ({"pattern": r"(\d+)", "count_lux": 1}, "group named lux"),
        ({"pattern": "(", "count_lux": 1}, "not a regular expression"),
        ({"pattern": "(?P<lux>.*)"}, "needs count_lux"),
    ],
)
def test_unusable_sketch_settings_are_refused(table, message):
    with pytest.raises(ValidationError, match=message):
        SketchSettings(port="p", **table)


def test_modbus_words_are_high_first_and_scaled():
    probe = modbus.ModbusSettings(port="p")
    assert modbus.to_lux([0x0000, 0xEF42], probe) == 61.25
    assert modbus.to_lux([0x0001, 0x0000], probe) == 65.536
    assert "instead of 2" in modbus.to_lux([0xEF42], probe)
    assert modbus.to_lux([0xFFFF], modbus.ModbusSettings(port="p", words=1, scale=1, register=7)) == "saturated"


@pytest.mark.parametrize(
    ("body", "check"),
    [("00541   ", b"13"), ("99551  0", b"02"), ("994021  ", b"04"), ("00021 10+ 2733+45450+44990", b"1F")],
)
def test_cl200a_checksums_are_hex(body, check):
    line = b"\x02" + body.encode() + b"\x03" + check + b"\r\n"
    assert cl200a.frame(body) == line
    assert cl200a.unframe(b"\xff" + line) == body


@given(st.integers(0, 31), st.integers(0, 6))
def test_a_cl200a_reply_with_a_flipped_bit_is_dropped(position, bit):
    line = bytearray(b"\x0200021 10+ 2733+45450+44990\x031F\r\n")
    line[position] ^= 1 << bit
    assert cl200a.unframe(bytes(line)) is None


@pytest.mark.parametrize(
    ("status_and_value", "meaning"),
    [
        (" 10+ 2733", 27.3),
        (" 20+12345", 12340),
        ("610+  123", 1.2),
        (" 10=    0", 0),
        ("510+99995", "saturated"),
        (" 11+ 2733", "the meter's battery is low"),
        (" 60+ 2733", "the meter is changing range"),
        (" 10-   13", "the meter reported a negative value"),
        ("210+ 2733", "the meter reports error 2; switch it off and on"),
        (" 10+2 733", "the meter's reply is not a measurement"),
    ],
)
def test_cl200a_values_and_errors(status_and_value, meaning):
    assert cl200a.to_lux(f"00021{status_and_value}+45450+44990") == meaning
