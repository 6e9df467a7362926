import pytest

from labd.core.errors import InvalidError
from labd.daemon.config import load

CLEAN = """name = "bench"
timezone = "Europe/Berlin"
[reference]
color = "cool-white"
[safe]
level = 0
[lights.lamp]
driver = "tradfri"
host = "127.0.0.2"
[sensors.lux]
driver = "serial"
port = "lux"
sketch = "bh1750"
[cameras.cam]
driver = "uvc"
device = "/dev/video0"
exposure_us = 7800
"""


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    for name in ("LABD_DATABASE", "LABD_MODELS", "LABD_CACHE"):
        monkeypatch.delenv(name, raising=False)

    def loaded(text):
        (tmp_path / "labd.toml").write_bytes(text.encode())
        return load(tmp_path / "labd.toml")

    return loaded


def test_paths_start_from_the_settings_file(loaded, tmp_path):
    config = loaded(CLEAN)
    assert config.database_url == f"sqlite:///{tmp_path}/labd-data/labd.db"
    assert config.devices.sensors["lux"].settings.port == tmp_path / "lux"
    assert config.settings.host == "127.0.0.1"


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace('color = "cool-white"', 'Colour = "Cool White"'),
        CLEAN.replace("level = 0", 'level = "off"'),
        CLEAN.replace("exposure_us = 7800", 'exposure-us = "7800"'),
        CLEAN.replace('"tradfri"', '"Tradfri"').replace("bh1750", "BH1750").replace("[cameras.cam]", "[Cameras.Cam]"),
        CLEAN.replace("Europe/Berlin", "europe/berlin"),
    ],
)
def test_settings_as_people_type_them_mean_the_same(loaded, typed):
    def meaning(config):
        settings = config.settings.model_dump(exclude={"lights", "sensors", "cameras"})
        return settings, {name: device.settings for name, device in config.devices.every.items()}

    assert meaning(loaded(typed)) == meaning(loaded(CLEAN))


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("timezone", "timzone", ['did you mean "timezone"']),
        ("Europe/Berlin", "Europe/Berln", ["timezone", 'did you mean "Europe/Berlin"']),
        ('"tradfri"', '"tradfree"', ["lights.lamp.driver", 'did you mean "tradfri"']),
        ("exposure_us", "exposure", ["cameras.cam.exposure", 'did you mean "exposure_us"']),
        ("7800", "78000", ["cameras.cam", "fps"]),
        ("bh1750", "bh170", ["sensors.lux.sketch", "bh1750"]),
        ("cool-white", "cool-whit", ["reference.color", 'did you mean "cool-white"']),
        ("[cameras.cam]", "[cameras]", ["[cameras.lifecam]"]),
        ("[cameras.cam]", "[cameras.lux]", ["two devices"]),
        ('"bench"', "bench", ["line 1", "quotes"]),
        ('name = "bench"', 'name = "bench"\nspeed = 10', ["speed", "virtual"]),
    ],
)
def test_bad_settings_are_refused_with_the_field_and_the_remedy(loaded, right, wrong, words):
    with pytest.raises(InvalidError) as refusal:
        loaded(CLEAN.replace(right, wrong))
    assert [word for word in ["labd.toml", *words] if word not in str(refusal.value)] == []


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_a_no_break_space_is_kept_inside_a_string_and_replaced_outside(loaded, quote):
    text = f"# it's pasted\ndatabase = {quote}postgresql://lab:a~#b@127.0.0.1/labd{quote} # \"\n{CLEAN}"
    config = loaded(text.replace(" ", "\xa0").replace("~", "\xa0"))
    assert config.database_url == "postgresql://lab:a\xa0#b@127.0.0.1/labd"
    assert config.settings.name == "bench"
