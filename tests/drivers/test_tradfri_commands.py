import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.spatial import ConvexHull

from labd_drivers.colors import PRESETS, HueSaturation, Kelvin, Xy
from labd_drivers.device import SetupError
from labd_drivers.hub import choose
from labd_drivers.light import dimmer_step
from labd_drivers.tradfri import TradfriSettings, bulbs, commands, credentials


def bulb(device_id=65537, name="lab bulb"):
    """The least that a gateway might say of a light."""
    return bulbs.parse({"9003": device_id, "9001": name, "3311": [{"5850": 1, "5717": 0}]}, device_id)


def body(command):
    [values] = command.data["3311"]
    return values


@pytest.mark.parametrize(("level", "dimmer"), [(100, 254), (50, 127), (0.01, 1)])
def test_a_level_switches_on_and_never_rounds_to_off(level, dimmer):
    assert body(commands.set_level(bulb().device.light_control, dimmer_step(level, 254))) == {
        "5850": 1,
        "5851": dimmer,
        "5712": 0,
    }


@pytest.mark.parametrize("level", [-1, 100.1, float("nan")])
def test_a_level_that_would_wrap_round_is_refused(level):
    with pytest.raises(ValueError, match="0 to 100"):
        dimmer_step(level, 254)


def test_presets_go_by_hex_and_other_colours_by_xy():
    control = bulb().device.light_control
    assert body(commands.set_color(control, PRESETS["cool-white"])) == {"5706": "f5faf6", "5712": 0}
    assert body(commands.set_color(control, Xy(0.5, 0.25))) == {"5709": 32768, "5710": 16384, "5712": 0}
    illuminant_a = {"5709": 0.44757 * 65536, "5710": 0.40745 * 65536, "5712": 0}
    assert body(commands.set_color(control, Kelvin(2856))) == pytest.approx(illuminant_a, abs=65)


@given(st.floats(0, 360), st.floats(0, 100), st.sampled_from(list(PRESETS.values())))
def test_every_srgb_colour_and_preset_can_be_sent(hue, saturation, preset):
    control = bulb().device.light_control
    commands.check(HueSaturation(hue, saturation))
    commands.check(preset)
    assert body(commands.set_color(control, HueSaturation(hue, saturation))).keys() == {"5709", "5710", "5712"}
    assert body(commands.set_color(control, preset))["5706"] == preset.hex


HULL = ConvexHull([(0.64, 0.33), (0.3, 0.6), (0.15, 0.06), *(preset.xy for preset in PRESETS.values())])


@given(st.floats(0, 0.8), st.floats(0, 0.8))
def test_the_gamut_agrees_with_qhull(x, y):
    outside_by = max(HULL.equations @ (x, y, 1))
    if outside_by <= 0:
        commands.check(Xy(x, y))
    elif outside_by > 0.01:
        with pytest.raises(ValueError, match="nearest preset"):
            commands.check(Xy(x, y))


@pytest.mark.parametrize("record", [None, {"r": "06"}, [], {"9003": 65538}, {"9003": 65537, "3311": "x"}])
def test_a_garbled_record_is_not_a_device(record):
    with pytest.raises(ValueError, match="record"):
        bulbs.parse(record, 65537)


def test_a_bulb_is_chosen_only_when_there_is_no_doubt():
    key, fill = bulb(65537, "key"), bulb(65540, "fill")
    assert choose([key], None, "it") is key
    assert choose([key, fill], "fill", "it") is choose([key, fill], 65540, "it") is fill
    for name in (None, "lamp"):
        with pytest.raises(SetupError, match=r'65537 \("key"\), 65540 \("fill"\)'):
            choose([key, fill], name, "it")


@pytest.mark.parametrize("host", ["192.0.2.1", "gateway.example", "127.0.0.1.example"])
def test_plain_coap_is_for_loopback_only(host):
    assert TradfriSettings(host=host).dtls
    with pytest.raises(ValidationError, match="only for a gateway on this machine"):
        TradfriSettings(host=host, dtls=False)


def test_the_key_file_lies_beside_the_settings(tmp_path):
    settings = TradfriSettings.model_validate({"host": "127.0.0.1"}, context={"folder": tmp_path})
    assert settings.credentials == tmp_path / "tradfri.json"


@pytest.mark.parametrize("text", ['{"psk": "SECRET"', '{"psk": "SECRET"}', '{"identity": 1, "psk": "SECRET"}', "[]"])
def test_a_bad_key_file_is_explained_without_quoting_it(tmp_path, text):
    (tmp_path / "key").write_text(text)
    with pytest.raises(SetupError, match="labd pair tradfri") as caught:
        credentials.load(tmp_path / "key", "light", "127.0.0.1")
    assert "SECRET" not in f"{caught.value} {caught.value.__context__}"
