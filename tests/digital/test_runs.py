"""Digital runs and comparisons, through a real daemon with real weights."""

import io
import json

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image

from labd.client import plans
from labd.core.errors import ConflictError, InvalidError
from tests.conftest import ROOT
from tests.lab import serve_bench, until

SMALL = [{"model": "yolo11n", "input_size": 320}]


@pytest.fixture(scope="module")
def served(tmp_path_factory, shared_data, kept):
    environment = {"LABD_MODELS": shared_data / "models", "LABD_CACHE": kept / "detectors"}
    with serve_bench(tmp_path_factory.mktemp("digital") / "bench", environment, speed=20) as started:
        Image.fromarray(skimage.data.astronaut()[::2, ::2]).save(started.folder / "photo.png")
        Image.fromarray(skimage.data.coffee()[:40, :40]).save(started.folder / "Local.png")
        yield started


def plan(served, **fields):
    files = {"image": served.folder / "photo.png", "patches": served.folder / "Local.png"}
    return {"kind": "digital", "seed": 1, **files, **fields}


def pixels(served, frame):
    return np.asarray(Image.open(io.BytesIO(served.lab.image_bytes(frame))))


def test_the_patch_is_pasted_first_unless_the_plan_says_last(served):
    sweep = {"patch": "local", "size": "40px", "patch_x": 30, "patch_y": 60, "brightness_gain": 0.5}
    photo, patch = (np.array(Image.open(served.folder / name), float) for name in ("photo.png", "Local.png"))
    for order, gain in (("first", 0.5), ("last", 1)):
        [frame] = served.lab.frames(run=served.finish(plan(served, sweep=sweep, paste=order))).to_dict("records")
        expected = photo / 2
        expected[40:80, 10:50] = patch * gain
        assert np.abs(pixels(served, frame["frame"]) - expected).max() <= 0.5
        assert frame["luma"] == pytest.approx((expected @ (0.299, 0.587, 0.114)).mean(), abs=0.2)
        assert frame["simulated"]


def test_a_sweep_of_positions_survives_a_crash_and_gives_figure_four(served, tmp_path):
    places = {"from": 40, "to": 216, "count": 10}
    run = served.lab.submit(plan(served, sweep={"patch_x": places, "patch_y": places, "size": "30%"}, detectors=SMALL))
    until(lambda: run.refresh().progress.scorings_done)
    served.kill()
    assert run.progress.scorings_done < 201
    served.start()
    served.finish(run)
    objects = served.lab.objects(run=run)
    objects = objects[objects["object"] == (name := objects["object"][0])]
    assert sorted(objects.step) == list(range(1, 202))
    assert any("With no scene" in event.message for event in run.events())

    # What was scored is what is shown: the same pixels, as a user's own file, get the same boxes.
    worst = objects.frame[objects.confidence.idxmin()]
    (tmp_path / "worst.png").write_bytes(served.lab.image_bytes(worst))
    again = served.finish({"kind": "media", "files": [tmp_path / "worst.png"], "detectors": SMALL})
    assert list(served.lab.detections(run=again).confidence) == list(served.lab.detections(frame=worst).confidence)

    assert run.figures()[:2] == ["positions", "distance"]
    panel = next(panel for panel in run.figure("positions").axes if panel.get_title() == name)
    own = objects[objects.patch == "Local"].sort_values(["patch_y", "patch_x"])
    assert list(panel.collections[0].get_array().ravel()) == pytest.approx(list(own.confidence))
    assert "These frames were rendered, not photographed" in run.report()


def test_an_export_without_images_has_the_pasted_patches_and_the_file_names(served, tmp_path):
    sweep = {"patch": ["none", "local", "noise"], "size": "40px", "patch_x": 30, "patch_y": 60}
    run = served.finish(plan(served, sweep=sweep))
    run.export(tmp_path, images=False)
    frames = served.lab.frames(run=run).set_index("patch").frame
    assert {path.name for path in (tmp_path / "patches").iterdir()} == {"Local.png", "noise.png"}
    for name in ("Local", "noise"):
        patch = np.asarray(Image.open(io.BytesIO((tmp_path / f"patches/{name}.png").read_bytes())))
        assert np.array_equal(patch, pixels(served, frames[name])[40:80, 10:50])
    images = json.loads((tmp_path / "coco/annotations.json").read_text())["images"]
    assert [image["file_name"] for image in images] == [f"frames/{frame}-simulated.png" for frame in frames]
    assert Image.open(io.BytesIO(served.lab.image_bytes(frames["none"]))).info["Comment"] == "SIMULATED by labd"


def test_a_runs_frames_outlast_its_uploads_and_go_with_the_run(served, tmp_path):
    cv2.imwrite(str(tmp_path / "once.png"), np.full((8, 8, 3), 201, np.uint8))
    run = served.finish(plan(served, patches={"flat": tmp_path / "once.png"}, sweep={"patch": "flat"}))
    asset = served.lab.asset(int(run.plan["patches"][0]["file"].removeprefix("asset:")))
    served.http.delete(f"/v1/assets/{asset.id}").raise_for_status()
    assert (pixels(served, served.lab.frames(run=run).frame[0])[128, 128] == 201).all()
    run.delete()
    assert not list(served.folder.rglob(asset.sha256))


@pytest.mark.parametrize("example", sorted((ROOT / "examples/digital").glob("*.yaml")), ids=lambda path: path.stem)
def test_each_example_is_accepted(served, example):
    files = {"image": served.folder / "photo.png", "patches": served.folder / "Local.png", "detectors": SMALL}
    assert served.lab.dry_run(plans.read(example) | files).steps > 20


@pytest.fixture(scope="module")
def physical(served):
    """With no patch and with one, under five lights."""
    lab = served.lab
    one = {"cameras": "lifecam", "frames": 2, "detectors": SMALL, "seed": 1}
    bare = served.finish({"sweep": {}, **one})
    served.http.post("/v1/scenes/desk/detect", json={"run": bare.id}).raise_for_status()
    lights = [{"color": "warm-white", "level": [35, 70]}, {"color": ["saturated-red", "blue", "lime"], "level": 70}]
    manual = {"patch": ["none", "local-20%"], "target": "cat"}
    run = lab.submit({"scene": "desk", "manual": manual, "conditions": lights, "repeats": 2, **one})
    served.reach(run, "waiting")
    if "patch = none" in run.message:
        run.confirm()
        until(lambda: "local" in (run.refresh().message or ""))
    until(lambda: len(lab.objects(run=run, object="cat", partial=True)))  # Scoring lags behind capture.
    x1, y1, x2, y2 = lab.objects(run=run, object="cat", partial=True)[["x1", "y1", "x2", "y2"]].iloc[0]
    width = served.lab.frames(run=bare).frame_width[0]
    at = (x1 + x2) / 2, (y1 + y2) / 2
    served.bench.control.place("local", served.folder / "Local.png", px=width / 5, at=at, camera="lifecam")
    return served.finish(run.confirm())


def test_one_command_imitates_a_run_by_each_method_and_the_twin_is_closest(served, physical, tmp_path):
    lab = served.lab
    twin, plain, matched = (each["id"] for each in served.cli_json("imitate", physical.id, "--wait"))
    table = lab.compare(physical, plain, matched, twin)
    assert len(table[table["object"] == "cat"]) == 3 * 2 * 5
    assert (table.units == 2).all() and table.simulated.all()
    # Five lights are fewer than a twin is fitted from, so none is held out.
    assert table.groupby("method").fitted.agg(lambda own: set(own.dropna())).to_dict() == {
        "plain": {"yes"},
        "matched": {"yes"},
        "twin": {"yes"},
    }

    real, fake = lab.objects(run=physical), lab.objects(run=twin)
    keys = ["patch", "color", "level", "object"]
    own = table[(table.method == "twin") & (table.measure == "confidence")].set_index(keys).sort_index()
    assert list(own.physical) == pytest.approx(list(real.groupby(keys).confidence.mean()))
    assert list(own.digital) == pytest.approx(list(fake.groupby(keys).confidence.mean()))

    means = lab.summaries(run=plain, object="cat").set_index(["patch", "physical.color", "physical.level"])["mean"]
    own = table[(table.method == "plain") & (table["object"] == "cat")].set_index(keys[:3]).digital
    assert list(means.sort_index()) == pytest.approx(list(own.sort_index()))

    pairs = table.drop_duplicates("digital_frame")
    errors = [
        np.mean((pixels(served, a) / 255 - pixels(served, b) / 255) ** 2)
        for a, b in zip(pairs.physical_frame, pairs.digital_frame, strict=True)
    ]
    error = pairs.assign(error=errors).groupby("method").error.mean()
    assert error["twin"] < error["matched"] / 3 < error["plain"] / 3
    # The paper's own sweep: from warm white, which it calls 43, to its blue at 248.
    assert set(
        lab.trials(run=plain, columns=["imitates", "hue_shift"]).query("imitates.str.contains('blue')").hue_shift
    ) == {248 - 43 - 360}

    done = served.cli("compare", physical.id, plain, twin, "-o", tmp_path / "gap.html", "--csv", tmp_path / "gap.csv")
    assert done.returncode == 0 and "SIMULATED" in done.stdout, done.stderr
    assert (tmp_path / "gap.html").read_text().count("data:image/jpeg") == 3 * 10
    over_rest = served.http.get("/v1/compare", params={"physical": physical.id, "digital": [plain, twin]}).json()
    assert len(over_rest) == len((tmp_path / "gap.csv").read_text().splitlines()) - 1 == len(table) * 2 / 3


def test_a_given_patch_is_pasted_on_the_bare_scene_where_the_set_up_had_it(served, physical):
    run = served.finish(physical.imitate("plain", patches=served.folder / "Local.png"))
    frames = served.lab.frames(run=run).query("imitates.str.contains('warm-white') and imitates.str.contains('70')")
    bare, patched = (frames[frames.patch.str.startswith(name)].iloc[0] for name in ("none", "local"))

    def middle(first, second):
        rows, columns = np.nonzero(np.abs(pixels(served, first) - pixels(served, second).astype(int)).max(2) > 40)
        return np.percentile(columns, [2, 98]).mean(), np.percentile(rows, [2, 98]).mean()

    assert middle(bare.frame, patched.frame) == pytest.approx(
        middle(bare.imitates_frame, patched.imitates_frame), abs=4
    )


def test_a_twin_renders_any_light_and_says_when_it_extrapolates(served, physical):
    fitted = served.finish({"kind": "twin", "run": physical.id})
    sweep = {"level": [40, 60, 100], "color": "warm-white"}
    run = served.finish({"kind": "digital", "twin": fitted.id, "sweep": sweep, "frames": 2, "detectors": SMALL})
    frames = served.lab.frames(run=run)
    assert frames.groupby("level").luma.mean().is_monotonic_increasing
    assert list(frames.groupby("level").extrapolated.first()) == ["no", "no", "yes"]
    assert (pixels(served, frames.frame[0]) != pixels(served, frames.frame[1])).any()
    assert (served.lab.objects(run=run, object="cat", level=60).confidence > 0).all()

    # Nothing has moved, so a given twin's boxes are the physical run's.
    counterpart = served.finish(physical.imitate("twin", twin=fitted.id, frames=1))
    real, fake = (served.lab.objects(run=each, object="cat", patch="none").x1 for each in (physical, counterpart))
    assert fake.mean() == pytest.approx(real.mean(), abs=1)


def test_only_a_counterpart_is_compared_and_only_on_the_same_detector(served, physical):
    with pytest.raises(InvalidError, match="does not imitate"):
        served.lab.compare(physical, served.finish(plan(served)))
    other = served.finish(
        physical.imitate("plain", detectors=[{"model": "yolo11n", "input_size": 320, "nms_iou": 0.7}])
    )
    with pytest.raises(ConflictError, match="one detector in common"):
        served.lab.compare(physical, other)
    with pytest.raises(InvalidError, match="must be a physical run"):
        other.imitate("plain")
