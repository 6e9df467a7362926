import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from labd.core.colors import parse_color
from labd_drivers import gamut
from labd_drivers.colors import PRESETS, HueSaturation, Kelvin, Xy
from labd_drivers.device import SetupError
from labd_drivers.dirigera import DirigeraSettings, attributes
from labd_drivers.hub import choose
from labd_drivers.zigbee2mqtt import Zigbee2MqttSettings, messages

CORNERS = np.array([(0.64, 0.33), (0.30, 0.60), (0.15, 0.06)])
OUTLINE = np.concatenate([np.linspace(CORNERS[n], CORNERS[n - 1], 2000) for n in range(3)])


@pytest.mark.parametrize(
    ("name", "hue", "saturation"),
    [("warm-white", 5427, 42596), ("peach", 1662, 53420), ("yellow", 8572, 55985), ("light-pink", 62007, 41158)],
)
def test_hue_and_saturation_agree_with_those_of_ikeas_app(name, hue, saturation):
    sent = attributes.for_color(PRESETS[name], range(0))
    assert sent["colorHue"] == pytest.approx(hue / 65535 * 360, abs=0.6)
    assert sent["colorSaturation"] == pytest.approx(saturation / 65279, abs=0.01)


@given(st.floats(0.1, 0.7), st.floats(0.03, 0.65))
def test_a_colour_goes_through_dirigera_as_itself_or_is_refused(x, y):
    inside = min(np.linalg.solve(np.vstack([CORNERS.T, np.ones(3)]), (x, y, 1))) >= 0
    outside_by = 0 if inside else np.linalg.norm(OUTLINE - (x, y), axis=1).min()
    assert math.dist(gamut.nearest_hue_saturation((x, y)).xy, (x, y)) == pytest.approx(outside_by, abs=0.0005)
    if outside_by > 0.009:
        with pytest.raises(ValueError, match="nearest"):
            attributes.check(Xy(x, y))
    elif outside_by < 0.004:
        attributes.check(Xy(x, y))
        sent = attributes.for_color(Xy(x, y), range(2202, 4001))
        assert 0 <= sent["colorHue"] <= 359
        assert math.dist(HueSaturation(sent["colorHue"], 100 * sent["colorSaturation"]).xy, (x, y)) < 0.006


def test_the_colour_that_a_refusal_offers_can_be_typed_into_a_plan():
    with pytest.raises(ValueError, match="only hue and saturation") as caught:
        attributes.check(PRESETS["blue"])
    attributes.check(parse_color(str(caught.value).split(" is ")[1].rsplit(", ", 1)[0]))


def record(**about):
    can = ["isOn", "lightLevel", "colorTemperature", "colorHue", "colorSaturation"]
    return {"id": "a", "type": "light", "attributes": about, "capabilities": {"canReceive": can}}


@pytest.mark.parametrize("bounds", [(4000, 2202), (2202, 4000), (250, 454)])
def test_whites_go_as_a_temperature_where_the_bulb_has_it(bounds):
    kelvins = attributes.parse(record(colorTemperatureMin=bounds[0], colorTemperatureMax=bounds[1])).kelvins
    assert attributes.for_color(Kelvin(2500), kelvins) == {"colorTemperature": 2500}
    for name in attributes.WHITES_K:
        sent = attributes.for_color(PRESETS[name], kelvins)
        assert math.dist(Kelvin(sent["colorTemperature"]).xy, PRESETS[name].xy) < 0.004
    assert attributes.for_color(Kelvin(6500), kelvins).keys() == {"colorHue", "colorSaturation"}


def test_a_bulb_with_no_colours_is_refused_on_either_hub():
    white = record(customName="desk") | {"capabilities": {"canReceive": ["isOn", "lightLevel"]}}
    definition = {"model": "m", "exposes": [{"type": "light", "features": [{"name": "brightness"}]}]}
    listed = [{"friendly_name": "desk", "ieee_address": "0x1", "definition": definition}]
    for found in ([attributes.parse(white)], messages.lights(listed)):
        with pytest.raises(SetupError, match='cannot set the colour of "desk"'):
            choose(found, None, "it")


@pytest.mark.parametrize("junk", [None, "text", [1], [{"definition": {"model": "m"}}], {"id": 1}])
def test_junk_is_no_device(junk):
    for parse in (attributes.parse, messages.lights):
        with pytest.raises(ValueError, match="not a"):
            parse(junk)


def test_old_and_new_bridges_both_say_online():
    said = [b"online", b'{"state":"online"}', b"offline", b'{"state":"offline"}', b"\xff"]
    assert [messages.is_online(messages.decode(each)) for each in said] == [True, True, False, False, False]


def test_only_the_state_that_was_asked_for_answers_a_command():
    state = {"state": "ON", "brightness": 127, "color": {"x": 0.41, "y": 0.51}}
    asked = [*map(messages.for_level, (127, 128, 0)), *map(messages.for_color, (PRESETS["lime"], PRESETS["yellow"]))]
    assert [messages.echoes(state, each) for each in asked] == [True, False, False, True, False]
    assert not messages.echoes(state | {"state": "OFF"}, asked[0])


@pytest.mark.parametrize("settings", [DirigeraSettings, Zigbee2MqttSettings])
@pytest.mark.parametrize("host", ["", "hub:8443", "https://hub", "a b"])
def test_a_host_is_a_name_or_an_address_alone(settings, host):
    with pytest.raises(ValidationError, match="no port"):
        settings(host=host)
