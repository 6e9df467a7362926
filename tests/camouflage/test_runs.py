"""Photosim runs through a real daemon."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from benchmarks.photosim import in_opencv_4, plan_in
from labd.client import plans
from labd.core.errors import LabdError
from tests.conftest import ROOT
from tests.imaging import clips
from tests.lab import serve_bench

HOSTILE = "=1+1 <script> $\\frac$"


@pytest.fixture(scope="module")
def served(models, tmp_path_factory):
    environment = {"LABD_MODELS": models.models, "LABD_CACHE": models.cache}
    with serve_bench(tmp_path_factory.mktemp("photosim") / "bench", environment) as served:
        yield served


@pytest.fixture(scope="module")
def shortest(served, photos):
    return served.finish(plan_in(photos) | {"spacing": {"x": 9}})


@pytest.fixture(scope="module")
def dressed(served, photos, tmp_path_factory):
    texture = tmp_path_factory.mktemp("texture") / "red.png"
    Image.new("RGB", (4, 4), (200, 0, 0)).save(texture)
    ends = {"near": {"y": 540, "height": 160}, "far": {"y": 470, "height": 110}, "region": [400, 400, 500, 560]}
    backgrounds = [{"file": photos / "forest.png", **ends}, {"file": photos / "street.jpg", "name": HOSTILE, **ends}]
    outfits = {"patterns": ["original", "mean", "1/f", texture], "colors_from": "Forest", "shading": ["no", "yes"]}
    return served.finish(plan_in(photos) | outfits | {"backgrounds": backgrounds, "spacing": 1, "seed": 1})


def picture(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def test_the_confidences_are_those_of_a_loop_of_paste_and_opencv(served, shortest, photos, models, kept):
    objects = served.lab.objects(run=shortest)
    _, expected = in_opencv_4(plan_in(photos), (1000, 562), objects, models.models, kept)
    assert objects.confidence.tolist() == pytest.approx(expected, abs=1e-3)
    assert (objects.confidence == 0).any()
    assert objects.confidence.between(0.0001, 0.2).any()
    assert (objects.confidence > 0.9).any()
    assert (objects.height.min(), objects.height.max(), set(objects["object"])) == (30, 200, {"figure"})
    assert (objects.y == objects.y2).all()
    assert objects.simulated.all()


def test_a_run_is_read_at_either_floor(served, shortest):
    low, high = shortest.camouflage(), shortest.camouflage(threshold=0.2)
    assert (low.threshold, high.threshold, high.iou_threshold) == (0.0001, 0.2, 0.3)
    assert high.objects.confidence.tolist() == low.objects.confidence.where(lambda each: each >= 0.2, 0).tolist()


def test_rest_the_notebook_and_the_command_give_the_same_numbers(served, shortest):
    path, found = f"/v1/runs/{shortest.id}/camouflage", shortest.camouflage()
    expected = served.lab.objects(run=shortest).groupby("height").confidence.mean()
    assert [row["mean"] for row in served.http.get(f"{path}/heights").json()] == pytest.approx(expected.tolist())
    [reach] = served.http.get(f"{path}/reach").json()
    assert np.interp(reach["height"], expected.index, expected) == pytest.approx(0.8)
    assert len(served.http.get(f"{path}/hiding-places?count=1&height=100..").json()) == (expected.index >= 100).sum()
    heat = np.load(io.BytesIO(served.http.get(f"{path}/heat-map").content))
    np.testing.assert_array_equal(heat, found.heat_map())
    nearest = found.objects.iloc[-1]
    assert heat.shape == (562, 1000)
    assert np.nanmax(heat[535, int(nearest.x1) : int(nearest.x2)]) == pytest.approx(nearest.confidence)
    assert f"{reach['height']:.0f} px" in served.cli("camouflage", shortest.id).stdout


def test_each_outfit_is_tried_in_each_place_and_kept_as_a_picture(served, dressed, tmp_path):
    objects = served.lab.objects(run=dressed).fillna({"colors_from": ""})
    counts = objects.groupby(["pattern", "colors_from", "shading"]).size()
    assert list(counts.index) == [
        *((pattern, "forest.png", shading) for pattern in ("1/f", "mean") for shading in ("no", "yes")),
        ("original", "", "no"),
        *(("red.png", "", shading) for shading in ("no", "yes")),
    ]
    assert counts.nunique() == 1
    assert served.cli("download", f"run:{dressed.id}", "-o", tmp_path / "outfits").returncode == 0
    assets = {file.name: picture(file.read_bytes()) for file in (tmp_path / "outfits").iterdir()}
    mean = assets["background-forest.png"][400:560, 400:500].mean(axis=(0, 1))
    assert assets["pattern-mean-from-forest.png"][0, 0] == pytest.approx(mean, abs=0.5)
    assert assets["pattern-1f-from-forest.png"].mean(axis=(0, 1)) == pytest.approx(mean, abs=0.5)
    red = objects.query("pattern == 'red.png' and shading == 'no'").iloc[0]
    chest = picture(served.lab.image_bytes(red.frame))[int(red.y - 0.65 * red.height), int(red.x)]
    assert chest.tolist() == [200, 0, 0]


def test_the_report_has_the_papers_figures_and_names_stay_text(served, dressed):
    assert dressed.figures() == ["heat-map-1", "heat-map-2", "height", "ranking", "outfits"]
    report = dressed.report()
    assert (report.count("data:image/svg+xml"), "<script>" in report, "Simulated" in report) == (5, False, True)
    path = f"/v1/runs/{dressed.id}/camouflage"
    assert f'"\'{HOSTILE}"' in served.http.get(f"{path}/ranking?format=csv").text
    assert "background varies" in served.http.get(f"{path}/heat-map").json()["detail"]
    assert served.http.get(f"{path}/heat-map?background=forest.png&pattern=original").is_success


def test_a_rescore_counts_only_the_figure_too(served, photos):
    alone = {"file": photos / "forest.png", "near": {"y": 540, "height": 200}, "far": {"y": 540, "height": 200}}
    plan = plan_in(photos) | {"backgrounds": [alone | {"region": [700, 0, 701, 562]}], "detectors": []}
    run = served.finish(served.finish(plan).rescore("yolo11n"))
    [found] = served.lab.objects(run=run).itertuples()
    boxes = served.lab.detections(run=run)
    assert found.confidence == pytest.approx(boxes.confidence.max())
    assert found.confidence > 0.5
    assert ((boxes.x1 < found.x2) & (boxes.x2 > found.x1)).all()


def test_a_light_sweep_lends_its_factors_and_its_light(served, photos):
    sweep = served.finish({"sweep": {"level": [15, 100]}, "frames": 1, "cameras": "lifecam", "seed": 1})
    ends = {"near": {"y": 170, "height": 100}, "far": {"y": 170, "height": 100}, "region": [100, 0, 160, 180]}
    dim = served.lab.frames(run=sweep, level=15).frame[0]
    backgrounds = [{"run": sweep.id, **ends}, {"file": f"frame:{dim}", "name": "unlit", "relight": "no", **ends}]
    grey = {"name": "grey", "color": [100, 100, 100]}
    run = served.finish(plan_in(photos) | {"backgrounds": backgrounds, "resize": 320, "patterns": grey, "spacing": 2})
    objects = served.lab.objects(run=run).set_index(["background", "level"])
    assert sorted(objects.index) == [(f"run {sweep.id}", 15), (f"run {sweep.id}", 100), ("unlit", 15)]
    pictures = [picture(served.lab.image_bytes(frame)) for frame in objects.sort_index().frame]
    dark, bright, unlit = (own[105, 130].mean() for own in pictures)
    assert unlit == 100
    assert dark / bright == pytest.approx(pictures[0][:, 180:].mean() / pictures[1][:, 180:].mean(), rel=0.25)
    assert dark < 0.7 * bright
    assert len(run.camouflage().heights()) == 3
    assert "confidence-by-level" in run.figures()
    assert run.figure("confidence-by-level").axes


def test_the_example_studies_draw_from_a_photosim_run_and_from_a_video(served, photos, tmp_path):
    examples = ROOT / "examples/observers"
    lab, standing = served.lab, {"y": 540, "height": 160}
    forest = {"file": photos / "forest.png", "near": standing, "far": standing, "region": [200, 500, 700, 560]}
    figure = {"file": photos / "person.png", "mask": photos / "person_mask.png"}
    suits = {"patterns": ["mean", "1/f"], "shading": ["no", "yes"], "spacing": {"x": 3}, "seed": 1}
    run = served.finish({"kind": "photosim", "figure": figure, "backgrounds": forest, **suits})
    study = lab.studies.create(examples / "experiment-2b.yaml", run=run.id, locations=2, practice=1)
    objects = lab.objects(run=run).set_index("frame")
    assert study.simulated
    assert sorted(each.factors["pattern"] for each in study.stimuli[:4]) == ["1/f", "1/f", "mean", "mean"]
    for each in study.stimuli:
        own = objects.loc[each.stimulus]
        assert (own.shading, own.confidence, own.x1, own.y1, own.x2, own.y2) == ("yes", each.confidence, *each.box)
        assert lab.asset(each.asset).about["virtual"]
        assert (picture(lab.asset_bytes(each.asset)) == picture(lab.image_bytes(each.stimulus))).all()

    dog = served.finish({"kind": "photosim", "figure": figure | {"label": "dog"}, "backgrounds": forest})
    assert lab.studies.create(examples / "experiment-2b.yaml", run=dog.id, locations=2, practice=0).plan.label == "dog"

    # The figure walks to the right; then a second person joins it; then nobody is there.
    person, mask = Image.open(figure["file"]), Image.open(figure["mask"]).convert("L")
    size, pictures = (round(160 * person.width / person.height), 160), []
    for lefts in ([40], [120], [200], [280], [40, 280], []):
        scene = Image.open(photos / "forest.png").convert("RGB").resize((416, 234))
        for left in lefts:
            scene.paste(person.resize(size), (left, 60), mask.resize(size))
        pictures.append(np.asarray(scene))
    clip = clips.write(tmp_path / "walk.mp4", pictures, times_ms=range(0, 6000, 1000))
    run = served.finish({"kind": "media", "files": clip, "detectors": "yolov4-tiny"})
    study = lab.studies.create(examples / "experiment-3b.yaml", run=run.id, stimuli=4, practice=0)
    found = pd.Series({each.factors["time_s"]: (each.box[0] + each.box[2]) / 2 for each in study.stimuli})
    assert found.to_dict() == pytest.approx({second: 40 + 80 * second + size[0] / 2 for second in range(4)}, abs=10)
    with pytest.raises(LabdError, match="only 4 frames"):
        lab.studies.create(examples / "experiment-3b.yaml", run=run.id, stimuli=5)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"resize": 500}, "does not fit in the picture, which is 500 × 281"),
        ({"patterns": "mean", "colors_from": "forrest.png"}, 'did you mean "forest.png"'),
        ({"spacing": 50}, "write 0.5 for 50 %"),
        ({"shading": "yes"}, "the figure wears none"),
        ({"classes": "dog"}, 'does not look for "person"'),
        ({"spacing": 0.02, "patterns": ["mean", "1/f"], "shading": ["no", "yes"]}, "the limit is 100,000"),
    ],
)
def test_a_plan_that_cannot_work_is_refused_at_once(served, photos, change, reason):
    with pytest.raises(LabdError, match=reason):
        served.lab.dry_run(plan_in(photos) | change)


@pytest.mark.parametrize("example", sorted((ROOT / "examples/camouflage").glob("*.yaml")), ids=lambda path: path.stem)
def test_each_example_is_accepted(served, shared_data, tmp_path, example):
    (tmp_path / "plan.yaml").write_text(example.read_text().replace("../../../shared/data", str(shared_data)))
    assert served.lab.dry_run(tmp_path / "plan.yaml").kind == plans.read(example)["kind"]
