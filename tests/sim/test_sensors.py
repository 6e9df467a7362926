import re
import statistics
import time

import pytest
import serial
from pymodbus.client import ModbusSerialClient

from labd.sim import cl200a, modbus, sketches
from tests.bench import run_bench


def port(bench, baud=9600, **settings):
    return serial.Serial(str(bench.folder / "lux"), baud, **{"timeout": 10} | settings)


def readings(line, pattern=rb"Light: (\d+\.\d\d) lx\r\n", count=10):
    matches = (re.fullmatch(pattern, text) for text in iter(line.readline, b""))
    values = (float(match[1]) for match in matches if match)
    return [next(values) for _ in range(count)]


@pytest.mark.parametrize(
    ("sensor", "baud", "banner", "pattern", "count_lux"),
    [
        ("bh1750", 9600, b"BH1750 Test begin", rb"Light: (\d+\.\d\d) lx\r\n", 0.84),
        (
            "tsl2591",
            9600,
            b"Starting Adafruit TSL2591 Test!",
            rb"\[ \d+ ms \] IR: \d+  Full: \d+  Visible: \d+  Lux: (\d+\.\d{6})\r\n",
            0.2,
        ),
        ("veml7700", 115200, b"Adafruit VEML7700 Test", rb"lux: (\d+\.\d\d)\r\n", 0.47),
    ],
)
def test_a_sketch_boots_with_noise_and_a_banner_then_reads_true(tmp_path, sensor, baud, banner, pattern, count_lux):
    with run_bench(tmp_path, speed=4, sensor=sensor) as bench, port(bench, baud) as line:
        first = line.readline()
        assert first.endswith(banner + b"\r\n")
        assert not first.isascii()
        assert readings(line, pattern) == pytest.approx([bench.control.state().lux] * 10, abs=count_lux)


def test_a_bh1750_reads_whole_counts(bench):
    with port(bench) as line:
        assert all(lux * 1.2 == pytest.approx(round(lux * 1.2), abs=0.01) for lux in readings(line))


def test_darkness_and_saturation_read_as_the_libraries_print_them():
    assert sketches.tsl2591_lines(0, 5120) == ["[ 5120 ms ] IR: 0  Full: 0  Visible: 0  Lux: nan"]
    assert sketches.tsl2591_lines(70000, 5120)[0].endswith("Lux: -1.000000")
    assert sketches.bh1750_lines(70000, 0) == ["Light: 54612.50 lx"]


def test_only_a_sensor_with_spectral_error_misreads_blue(bench, tmp_path):
    def read_over_true(bench):
        bench.control.set_lamp(100, "blue")
        with port(bench) as line:
            return statistics.mean(readings(line)) / bench.control.state().lux

    assert read_over_true(bench) == pytest.approx(1, abs=0.07)
    with run_bench(tmp_path, spectral_error=True) as cheap:
        assert read_over_true(cheap) > 1.5


def test_the_wrong_baud_gives_noise(bench):
    with port(bench, 115200) as line:
        assert b"Light: " not in line.read(100)


def test_a_reset_brings_the_banner_again(bench):
    with port(bench) as line:
        readings(line, count=1)
        bench.control.fire("sensor_reset")
        assert line.read_until(b"Test begin", 5000).endswith(b"BH1750 Test begin")


def test_garbage_and_silence_end_when_healed(bench):
    with port(bench) as line:
        readings(line, count=1)
        bench.control.fire("sensor_garbage", 60)
        assert not line.read(line.in_waiting + 100).isascii()
        bench.control.fire("sensor_silent", 60)
        time.sleep(0.3)
        line.reset_input_buffer()
        time.sleep(0.2)
        assert line.in_waiting == 0
        bench.control.heal()
        assert readings(line, count=1)[0] > 10


def test_an_unplugged_sensor_comes_back_under_the_same_name(bench):
    with port(bench) as line:
        bench.control.fire("sensor_unplugged", 60)
        with pytest.raises(serial.SerialException):
            line.read(100_000)
    assert not (bench.folder / "lux").exists()
    bench.control.heal()
    with port(bench) as line:
        assert readings(line, count=1)[0] > 10


def test_modbus_frames_are_the_published_ones():
    assert modbus.respond(bytes.fromhex("01 03 00 02 00 02 65 CB"), 61250) == bytes.fromhex(
        "01 03 04 00 00 EF 42 36 32"
    )
    assert modbus.respond(bytes.fromhex("01 03 00 07 00 02 75 CA"), 61250) == bytes.fromhex("01 83 02 C0 F1")


def test_pymodbus_reads_the_probe(tmp_path):
    with run_bench(tmp_path, sensor="modbus") as bench:
        bench.control.set_lamp(100)
        time.sleep(0.05)
        with ModbusSerialClient(str(bench.folder / "lux"), baudrate=9600) as client:
            high, low = client.read_holding_registers(2, count=2).registers
        assert (high * 65536 + low) / 1000 == pytest.approx(bench.control.state().lux, rel=0.015)


def test_cl200a_frames_are_the_published_ones():
    body = "00021 10" + cl200a.number(27.3, 3) + cl200a.number(0.4545, 0) + cl200a.number(0.4499, 0)
    assert cl200a.framed(body) == b"\x0200021 10+ 2733+45450+44990\x031F\r\n"


def test_the_cl200a_measures_when_triggered_on_each_connection(tmp_path):
    def send(line, body, check):
        line.write(b"\x02" + body + b"\x03" + check + b"\r\n")

    with run_bench(tmp_path, sensor="cl200a") as bench:
        for level in (63, 90):
            bench.control.set_lamp(level)
            state = bench.control.state()
            with port(bench, bytesize=7, parity="E") as line:
                send(line, b"00541   ", b"13")
                assert line.readline() == b"\x020054    \x0302\r\n"
                send(line, b"99551  0", b"02")
                send(line, b"004010  ", b"06")
                assert line.readline()[6:7] == b" "
                send(line, b"994021  ", b"04")
                send(line, b"00021200", b"02")
                reply = line.readline()
                bench.control.set_lamp(0)
                send(line, b"00021200", b"02")
                assert line.readline() == reply
            values = [int(reply[at + 1 : at + 5]) * 10 ** (int(reply[at + 5 : at + 6]) - 4) for at in (9, 15, 21)]
            assert values == pytest.approx([state.lux, *state.xy], rel=0.015)
