import io
import json
import zipfile

import numpy as np
import pytest
import torch

from labd.core.errors import InvalidError
from labd.core.scoring import Recipe, Source
from labd.imaging import sources
from labd.imaging.tensors import to_pixels
from labd.twin.model import Twin
from labd.worker import twin as worker
from tests.twin import world

CAPTURE = [("warm-white", level) for level in (0, 25, 60, 100)]
CAPTURE += [(color, 60) for color in ("saturated-red", "lime", "blue", "cold-sky", "saturated-purple")]
SQUARE = [[(32, 16), (64, 16), (64, 48), (32, 48)]]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    data, _ = worker.fit([world.shot(folder, *each) for each in CAPTURE], {"camera": "eye", "run": 4})
    (folder / "eye.twin").write_bytes(data)
    return folder / "eye.twin"


@pytest.fixture
def twin(file):
    return Twin.load(file)


def frame(file, **values):
    return sources.read(Source(file, recipe=Recipe("twin/1", {"setting": {}, **values}))).astype(float)


@pytest.mark.parametrize(("color", "level"), [("pink", 40), ("yellow", 90), ("light-blue", 75), ("3000K", 30)])
def test_a_colour_and_level_that_were_never_captured_come_out_right(twin, color, level):
    assert world.rms(twin.render({"color": color, "level": level}), world.lit(color, level)) < 2


def test_lux_stands_for_the_level_that_gives_it(twin):
    setting = {"color": "peach", "lux": world.lux("peach", 45)}
    assert world.rms(twin.render(setting), world.lit("peach", 45)) < 2


def test_a_longer_exposure_clips_as_the_camera_does(twin):
    true = world.lit("warm-white", 60, 400)
    assert (true > 1).mean() > 0.1
    assert world.rms(twin.render({"level": 60, "eye.exposure_us": 400}), true) < 3


def test_it_reports_its_error_on_what_it_held_out(file):
    facts = worker.describe(file)
    held = {(each.setting["color"], each.setting["level"]): each for each in facts.held_out}
    assert held.keys() == set(CAPTURE)
    # Four frames with a noise of 3 leave 1.5 in their mean, which nothing can foretell.
    assert 1.5 < held["warm-white", 60].rms < 3
    assert held["warm-white", 60].extrapolation is None
    assert "colours" in held["blue", 60].extrapolation
    assert (facts.run, facts.reference) == (4, {"color": "warm-white", "level": 60, "eye.exposure_us": 100})


def test_it_says_why_a_setting_is_an_extrapolation(file):
    asked = [{"color": "pink"}, {"level": 0}, {"level": 5}, {"lux": 900}, {"hue": 150}, {"eye.exposure_us": 200}]
    inside, off, *reasons = worker.check(file, asked)
    assert inside is off is None
    assert [reason.split()[0] for reason in reasons] == ["level", "lux", "color", "eye.exposure_us"]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"fill.level": 50}, "never on"),
        ({"color": "mauve"}, "unknown colour"),
        ({"level": 120}, "outside 0 to 100"),
        ({"level": 50, "lux": 9}, "only one"),
    ],
)
def test_what_it_cannot_render_is_refused(file, setting, words):
    with pytest.raises(InvalidError, match=words):
        worker.check(file, [setting])


def test_frames_have_the_cameras_noise_and_a_seed_repeats_it(file, twin):
    first, second = frame(file, seed=1), frame(file, seed=2)
    assert (first - second).std() / 2**0.5 == pytest.approx(3, rel=0.12)
    assert np.array_equal(first, frame(file, seed=1))
    assert np.abs(to_pixels(twin.render({}, seed=1)) - first).max() <= 1


def test_frames_go_through_the_cameras_jpeg(tmp_path):
    shots = [world.shot(tmp_path, "warm-white", level, ".jpg") for level in (30, 60)]
    (file := tmp_path / "jpeg.twin").write_bytes(worker.fit(shots, {"camera": "eye"})[0])
    real = sources.read(shots[1].sources[0]).astype(float) - sources.read(shots[1].sources[1])
    made = frame(file, seed=1) - frame(file, seed=2)
    assert made.std() == pytest.approx(real.std(), rel=0.2)
    # JPEG keeps little noise in colour, where plain noise would have as much as in brightness.
    assert (made[..., 0] - made[..., 1]).std() == pytest.approx((real[..., 0] - real[..., 1]).std(), rel=0.3)


@pytest.mark.parametrize("color", ["saturated-red", "blue", "cold-sky"])
def test_a_grey_print_takes_the_lamps_colour_and_hides_the_scene(twin, color):
    inside = np.s_[18:46, 34:62]
    printed = to_pixels(twin.render({"color": color, "level": 60}, torch.full((3, 4, 4), 0.6), SQUARE))[inside]
    true = world.developed(world.lit(color, 60, surfaces=np.full_like(world.SURFACES, 0.3)))[inside]
    assert printed.mean((0, 1)) == pytest.approx(true.mean((0, 1)), abs=15)
    assert np.abs(np.diff(printed.astype(int), axis=0)).max() <= 2


def test_a_print_is_lit_by_whichever_light_reaches_its_spot(twin):
    def right_over_left(level):
        spots = [[(x, 24), (x + 16, 24), (x + 16, 40), (x, 40)] for x in (4, 76)]
        picture = twin.render({"level": level}, torch.ones(3, 2, 2), spots)
        return float(picture[:, 32, 84].mean() / picture[:, 32, 12].mean())

    assert right_over_left(60) < 1 < right_over_left(0)


def test_a_recipe_renders_the_print_as_training_sees_it(file, twin):
    corners = [[(70.3, -5), (110, 8), (100, 40.5), (60, 30)]]
    trained = to_pixels(twin.render({}, torch.full((3, 1, 1), 128 / 255), corners, seed=3))
    assert np.abs(frame(file, seed=3, corners=corners, control="grey") - trained).max() <= 1


def test_gradients_agree_with_finite_differences(twin):
    small, corners = twin.resized(48), (np.array(SQUARE) / 2).tolist()
    patch, amounts = torch.full((3, 2, 2), 0.5, requires_grad=True), small.amounts({"level": 40}).requires_grad_()
    small.render_amounts(amounts, patch, corners).mean().backward()

    def slope(more_light, more_ink):
        with torch.no_grad():
            up, down = (
                small.render_amounts(amounts * (1 + step * more_light), patch + step * more_ink, corners).mean()
                for step in (0.02, -0.02)
            )
        return float(up - down) / 0.04

    assert float((amounts.grad * amounts.detach()).sum()) == pytest.approx(slope(1, 0), rel=0.02)
    assert float(patch.grad.sum()) == pytest.approx(slope(0, 1), rel=0.02)


def rewritten(data, change):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(stream := io.BytesIO(), "w") as new:
        header, responses = json.loads(old.read("twin.json")), bytearray(old.read("responses.f16"))
        change(header, responses)
        new.writestr("twin.json", json.dumps(header))
        new.writestr("responses.f16", responses)
    return stream.getvalue()


@pytest.mark.parametrize(
    "change",
    [
        lambda header, _: header.update(format="labd twin 2"),
        lambda header, _: header["facts"].update(width=10**6),
        lambda header, _: header["facts"].update(width=95),
        lambda header, _: header["curves"][0]["srgb"].reverse(),
        lambda header, _: header["lighting"]["lamps"][0]["bulb"]["points"].pop(),
        lambda _, responses: responses.__setitem__(slice(0, 2), b"\xff\xff"),
    ],
)
def test_a_damaged_file_is_refused(file, tmp_path, change):
    (tmp_path / "bad.twin").write_bytes(rewritten(file.read_bytes(), change))
    with pytest.raises(InvalidError, match="not a twin"):
        worker.describe(tmp_path / "bad.twin")
