import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from labd.cli.main import app
from labd.core.errors import InvalidError
from labd.imaging.reading import read_rgb
from labd.twin import photos
from labd.twin.model import Twin
from tests.twin import world

TINTS = {"red": (1, 0.6, 0.5), "blue": (0.5, 0.7, 1), "white": (1, 1, 1)}
PAIRS = [(first, second) for first in TINTS for second in TINTS if first != second]
RANGE = world.SURFACES * np.geomspace(0.02, 50, world.WIDTH)[:, None]


def paired(left, right):
    setting = {f"{side}_{tint}": int(tint == on) for side, on in (("left", left), ("right", right)) for tint in TINTS}
    return setting, 0.6 * world.SURFACES * (world.FROM_LEFT * TINTS[left] + world.FROM_RIGHT * TINTS[right])


def fitted(folder, rows):
    return Twin.of(*photos.fit(photos.read_sheet(world.sheet(folder, rows)), hold_out=False))


def labd(*arguments):
    return CliRunner().invoke(app, ["twin", *map(str, arguments)], catch_exceptions=False, env={"COLUMNS": "200"})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    labd("fit", world.sheet(folder, [paired(*each) for each in PAIRS]), "-o", folder / "scene.twin")
    return folder


def test_an_exposure_between_the_photos_comes_out_right_though_most_of_them_clip(tmp_path):
    twin = fitted(tmp_path, [({"time": 4.0**stop}, RANGE * 4.0**stop) for stop in range(-3, 3)])
    assert world.rms(twin.render({"time": 0.5}), RANGE * 0.5) < 2
    assert world.rms(twin.render({"time": 0.03}), RANGE * 0.03) < 2
    assert twin.extrapolation({"time": 0.5}) is None
    assert "outside" in twin.extrapolation({"time": 20})


def test_a_wrong_caption_does_not_spoil_the_other_exposures(tmp_path):
    rows = [({"time": 2.0**stop * (1.3 if stop == 0 else 1)}, RANGE * 2.0**stop) for stop in range(-4, 4)]
    assert world.rms(fitted(tmp_path, rows).render({"time": 0.35}), RANGE * 0.35) < 3


def test_a_photo_with_every_lamp_off_gives_the_rooms_light(tmp_path):
    def light(amount):
        return world.SURFACES * (0.2 * world.FROM_RIGHT + amount * world.FROM_LEFT)

    twin = fitted(tmp_path, [({"lamp": amount}, light(amount)) for amount in (0, 0.1, 0.4, 1)])
    assert world.rms(twin.render({"lamp": 0.2}), light(0.2)) < 2


def test_mixes_of_lamps_give_the_rooms_light_with_no_dark_photo(tmp_path):
    def light(left, right):
        return world.SURFACES * (0.2 + 0.4 * left * world.FROM_LEFT + 0.4 * right * world.FROM_RIGHT)

    mixes = (1, 0), (0, 1), (1, 1), (0.2, 0.5), (0.5, 0.2)
    twin = fitted(tmp_path, [({"left": left, "right": right}, light(left, right)) for left, right in mixes])
    assert world.rms(twin.render({"left": 0.5, "right": 0.8}), light(0.5, 0.8)) < 1.5
    assert world.rms(twin.render({"left": 0.5}), light(0.5, 0)) < 2.5


def test_a_camera_that_stops_short_of_255_is_not_rendered_brighter(tmp_path):
    rows = [({"time": 4.0**stop}, np.minimum(RANGE * 4.0**stop, 0.7)) for stop in range(-3, 2)]
    assert world.rms(fitted(tmp_path, rows).render({"time": 0.5}), np.minimum(RANGE * 0.5, 0.7)) < 2


def test_saturated_lamps_are_told_apart(tmp_path):
    tints = {"red": (1, 0.03, 0.01), "blue": (0.02, 0.08, 1), "white": (0.7, 0.7, 0.7)}

    def light(left, right):
        return 0.6 * world.SURFACES * (world.FROM_LEFT * tints[left] + world.FROM_RIGHT * tints[right])

    twin = fitted(tmp_path, [(paired(*each)[0], light(*each)) for each in PAIRS])
    assert world.rms(twin.render({"left_white": 1, "right_white": 1}), light("white", "white")) < 4


def test_a_pairing_of_lamps_that_was_never_photographed_is_rendered(folder):
    done = labd("render", folder / "scene.twin", "--set", "left_red=1", "--set", "Right Red=1", "-o", folder / "a.png")
    assert np.abs(read_rgb(folder / "a.png") - world.developed(paired("red", "red")[1]).clip(0, 255)).mean() < 2.5
    assert not done.stderr
    with Image.open(folder / "a.png") as image:
        assert "Simulated" in image.info["Comment"]


def test_a_lamp_that_was_never_seen_apart_from_the_others_is_an_extrapolation(folder):
    assert (
        "share is a guess"
        in labd("render", folder / "scene.twin", "--set", "left_red=1", "-o", folder / "b.png").stderr
    )


def test_a_patch_changes_only_its_own_place(folder):
    world.saved(folder / "patch.png", np.zeros((10, 20, 3), np.uint8))
    asked = "render", folder / "scene.twin", "--set", "left_red=1", "--set", "right_blue=1", "--seed", 3, "-o"
    labd(*asked, folder / "bare.png")
    labd(*asked, folder / "with.png", "--patch", folder / "patch.png", "--size", "25%", "--at", "30,50%")
    rows, columns = (read_rgb(folder / "bare.png") != read_rgb(folder / "with.png")).any(2).nonzero()
    assert (columns.min(), columns.max(), rows.min(), rows.max()) == (18, 41, 26, 37)


def test_show_needs_no_torch_and_gives_the_held_out_error(folder):
    script = "import sys; sys.modules['torch'] = None; from labd.cli.main import main; main()"
    command = [sys.executable, "-c", script, "twin", "show", folder / "scene.twin"]
    assert "Held-out error: " in subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("setting", "words"), [("left_rad=1", 'did you mean "left_red"'), ("left_red=-1", "0 or more"), ("red", "NAME=")]
)
def test_a_bad_setting_is_named(folder, setting, words):
    with pytest.raises(InvalidError, match=words):
        labd("render", folder / "scene.twin", "--set", setting, "-o", folder / "c.png")


def test_a_sheet_reads_as_a_spreadsheet_saves_it(folder):
    (sheet := folder / "saved.csv").write_bytes(
        "Lamps\r\nFile;Left;Right;Notes\r\n0.PNG;0,5;;dim\r\n\r\n1.png;1;2\r\n".encode("utf-8-sig")
    )
    assert photos.read_sheet(sheet) == [
        ({"left": 0.5, "right": 0}, [folder / "0.png"]),
        ({"left": 1, "right": 2}, [folder / "1.png"]),
    ]


def test_a_shutters_fractions_are_read(folder):
    (sheet := folder / "shutter.csv").write_text("file,seconds\n0.png,1/250\n1.png,0.5\n")
    assert [setting["seconds"] for setting, _ in photos.read_sheet(sheet)] == [0.004, 0.5]
    asked = "render", folder / "scene.twin", "--set", "right_red=1", "--set"
    labd(*asked, "left_red=1/4", "-o", folder / "fraction.png")
    labd(*asked, "left_red=0.25", "-o", folder / "decimal.png")
    assert np.array_equal(read_rgb(folder / "fraction.png"), read_rgb(folder / "decimal.png"))


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("0.png,1\nnine.png,2", "nine.png: there is no such photo"),
        ("0.png,1\n1.png,-2", '1.png: lamp: "-2" is no amount'),
        ("0.png,1\n1.png,bright", '1.png: lamp: "bright" is no amount'),
        ("0.png,1\n1.png,1", "at least two settings"),
        ("0.png,1\nsmall.png,2", "small.png: it is 8 × 8, and 0.png is 96 × 64"),
        ("0.png,1\nlights.csv,2", "lights.csv: not a JPEG"),
    ],
)
def test_a_bad_sheet_is_refused_with_its_cause(folder, rows, words):
    world.saved(folder / "small.png", np.zeros((8, 8, 3), np.uint8))
    (folder / "bad.csv").write_text(f"file,lamp\n{rows}\n")
    with pytest.raises(InvalidError, match=words):
        labd("fit", folder / "bad.csv", "-o", folder / "bad.twin")


def test_a_real_photo_that_was_left_out_is_foretold(shared_data):
    (setting, [file]), *others = photos.read_sheet(shared_data / "lights/ymug/lights.csv")
    found = Twin.of(*photos.fit(others, hold_out=False)).render(setting).permute(1, 2, 0).numpy() * 255
    closest = min(((read_rgb(other) - read_rgb(file).astype(float)) ** 2).mean() for _, [other] in others)
    assert ((found - read_rgb(file)) ** 2).mean() < closest / 3


@pytest.mark.parametrize("cell", ["?", "n/a", "NaN", "#N/A", "null", "-"])
def test_an_unknown_amount_is_refused_and_not_read_as_zero(folder, cell):
    (folder / "unknown.csv").write_text(f"file,left,right,notes\n0.png,1,,?\n1.png,{cell},1,\n2.png,0.5,1,\n")
    with pytest.raises(InvalidError, match=r'line 3, column "left": .* is an unknown amount'):
        photos.read_sheet(folder / "unknown.csv")


def test_two_rows_for_one_photo_are_refused(folder):
    (folder / "twice.csv").write_text("file,lamp\n0.png,1\n0.PNG,2\n")
    with pytest.raises(InvalidError, match="names the same photo"):
        photos.read_sheet(folder / "twice.csv")


def test_only_the_brightest_photo_decides_whether_16_bits_are_used(tmp_path):
    def fit_series(white):
        for index, time in enumerate((0.02, 1)):
            cv2.imwrite(tmp_path / f"{index}.png", (world.SURFACES * time * white).astype(np.uint16))
        return photos.fit([({"time": 0.02}, [tmp_path / "0.png"]), ({"time": 1}, [tmp_path / "1.png"])], hold_out=False)

    assert fit_series(65535)[0].facts.width == world.WIDTH
    with pytest.raises(InvalidError, match=r"1\.png: .* 12-bit data"):
        fit_series(4095)
