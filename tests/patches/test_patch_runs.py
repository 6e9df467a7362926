"""Patch runs, as users submit them."""

import io
import shutil

import cv2
import numpy as np
import pypdfium2
import pytest
import torch
from PIL import Image

from benchmarks.peers import ROOT
from labd.core.documents import read_document
from labd.core.errors import InvalidError, LabdError
from labd.core.placing import Placement
from labd.core.plans import parse_plan
from labd.core.scoring import Source
from labd.core.truth import TrueBox
from labd.core.twins import TwinFacts
from labd.daemon.kinds import patch_lights
from labd.imaging.tensors import to_pixels
from labd.patches.places import EXACT
from labd.patches.sheets import Sheets
from labd.patches.task import Brief, Example
from labd.patches.views import TwinFrames
from labd.twin.frames import frame
from labd.twin.model import Twin
from tests.detectors.reference import identify
from tests.lab import serve_bench, until

PEOPLE = 36, 86, 113, 165, 328, 474
SMALL = {"kind": "patch", "detector": "yolov4-tiny", "input_size": 160, "resolution_px": 32, "seed": 3}
LOCAL = SMALL | {"method": "local", "target": "person"}
ON_BENCH = {"input_size": 320}
"""At 160, the detector misses the bench's person with no patch."""


@pytest.fixture(scope="module")
def served(weights, tmp_path_factory):
    environment = {"LABD_MODELS": weights.models, "LABD_CACHE": weights.cache, "CUDA_VISIBLE_DEVICES": "-1"}
    with serve_bench(tmp_path_factory.mktemp("desk"), environment) as served:
        yield served


@pytest.fixture(scope="module")
def photos(shared_data, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("plan") / "photos").mkdir()
    for number in (*PEOPLE, 25):
        shutil.copyfile(shared_data / f"coco/images/{number:012}.jpg", folder / f"{number:012}.jpg")
    return folder


@pytest.fixture(scope="module")
def captured(served):
    """Four lights with a scene."""
    shared = {"cameras": "lifecam", "frames": 1, "detectors": "yolov4-tiny", "input_size": 160, "seed": 1}
    objects = [{"name": "eileen", "class": "person", "box": [16, 18, 86, 114]}]
    served.lab.scenes.save("desk", {"cameras": {"lifecam": {"objects": objects}}})
    return served.finish(shared | {"scene": "desk", "sweep": {"color": ["warm-white", "lime"], "level": [55, 70]}})


def pixels(content):
    return np.asarray(Image.open(io.BytesIO(content)))


def test_the_shortest_plan_makes_a_patch_its_control_and_a_score_on_other_photos(served, photos):
    plan = photos.parent / "patch.yaml"
    plan.write_text(
        "{kind: patch, method: local, detector: yolo11n.pt, target: person, images: photos/, minutes: 0.005}"
    )
    run = served.lab.run(served.cli_json("run", plan, "--wait")["id"])
    assert run.state == "completed" and run.simulated
    patch, noise = (pixels(served.lab.asset_bytes(each)) for each in run.assets)
    assert patch.shape == noise.shape == (128, 128, 3) and noise.std() == pytest.approx(255 / 12**0.5, rel=0.02)

    about, objects = served.lab.asset(run.assets[0]).about, served.lab.objects(run=run)
    assert about["images"] + objects.file.nunique() == len(PEOPLE) and objects.file.nunique() == 2
    assert about["training_s"] >= 0.3 and about["detector"]["model"] == "yolo11n.pt"
    assert about["score"]["confidence"] == pytest.approx(objects.groupby("patch").confidence.mean().to_dict(), abs=1e-4)
    [row] = served.lab.summaries(run=run, by=["patch"], patch="trained").to_dict("records")
    assert about["score"]["control"] == row["control"]
    assert about["score"]["control_ci_low"] == pytest.approx(row["control_ci_low"], abs=1e-4)
    assert about["score"]["untouched"]["none"] == 0 and "no box of their class touches" in run.message
    assert "on unseen images: mean confidence" in run.message
    assert run.figures()[:2] == ["patch", "loss"] and "Training" in run.report()

    document = pypdfium2.PdfDocument(served.lab.patches.pdf(f"run:{run.id}", cm=7, noise=True))
    images = document[0].get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
    printed = [np.array(image.get_bitmap().to_pil().convert("RGB")) for image in images]
    document.close()
    assert np.array_equal(printed, [patch, noise])


def test_each_patch_is_tested_at_the_same_size_and_place_and_never_on_a_training_photo(
    served, photos, portrait, shared_data, tmp_path
):
    Image.new("RGB", (8, 8), (255, 0, 255)).save(tmp_path / "magenta.png")
    given = {
        "images": photos,
        "test_images": portrait,
        "truth": [shared_data / "coco/labels", shared_data / "models/coco.names"],
    }
    run = served.finish(LOCAL | given | {"steps": 1, "compare": tmp_path / "magenta.png"})
    assert served.lab.asset(run.assets[0]).about["images"] == len(PEOPLE) - 1
    frames = {row.patch: pixels(served.lab.image_bytes(row.frame)) for row in served.lab.frames(run=run).itertuples()}
    label = next(row for row in np.loadtxt(shared_data / "coco/labels/000000000036.txt") if row[0] == 0)
    middle, half = label[1:3] * (481, 640), np.hypot(*label[3:] * (481, 640)) / 10
    for name in ("noise", "trained", "magenta.png"):
        changed = np.argwhere((frames[name] != frames["none"]).any(axis=2))[:, ::-1]
        assert [*changed.min(0), *changed.max(0) + 1] == pytest.approx([*middle - half, *middle + half], abs=2)


def test_near_duplicates_are_not_trained_on_and_are_one_test_case(served, photos, portrait, tmp_path):
    with Image.open(portrait) as image:
        image.crop((20, 10, 481, 620)).save(tmp_path / "cropped.jpg", quality=60)
        image.resize((240, 320)).save(tmp_path / "small.png")
    run = served.finish(LOCAL | {"images": photos, "test_images": tmp_path, "steps": 1})
    about = served.lab.asset(run.assets[0]).about
    assert "000000000036.jpg" not in set(served.lab.frames(run=run).file)
    assert any(event.message.startswith("1 of the images are test images or near-") for event in run.events())
    assert (about["score"]["cases"], about["score"]["control"]) == (1, "inconclusive")
    with pytest.raises(InvalidError, match="near-duplicate"):
        served.lab.submit(LOCAL | {"images": portrait, "test_images": tmp_path / "small.png"})


def test_a_target_that_is_missed_with_no_patch_is_refused_or_left_out(served, captured):
    visible = {"name": "eileen", "class": "person", "box": [16, 18, 86, 114]}
    absent = {"name": "absent", "class": "person", "box": [240, 10, 310, 100]}
    served.lab.scenes.save("two", {"cameras": {"lifecam": {"objects": [visible, absent]}}})
    plan = LOCAL | ON_BENCH | {"run": captured.id, "scene": "two", "steps": 1}
    with pytest.raises(InvalidError, match=r'run: even with no patch, .* "absent" in none of the 4 images'):
        served.lab.submit(plan | {"target": "absent"})
    run = served.finish(plan)
    assert set(served.lab.objects(run=run)["object"]) == {"eileen"}
    assert any("1 targets in the test images are missed" in event.message for event in run.events())


def test_a_crash_in_training_changes_nothing_in_the_patch(served, photos):
    plan = LOCAL | {"images": photos, "steps": 150, "batch": 1, "input_size": 96}
    run = served.lab.submit(plan)
    until(lambda: "training" in run.refresh().provenance)
    served.kill()
    served.start()
    assert served.lab.run(run.id).provenance["training"]["step"][-1] < 150
    hashes = [served.lab.asset(served.finish(each).assets[0]).sha256 for each in (run, plan)]
    assert hashes[0] == hashes[1] and len(run.assets) == 2


def test_a_global_patch_trains_on_a_runs_frames_and_is_tested_under_another_light(served, captured):
    run = served.finish(SMALL | ON_BENCH | {"method": "global", "run": captured.id, "steps": 2, "size_percent": "25%"})
    about, frames = served.lab.asset(run.assets[0]).about, served.lab.frames(run=run)
    assert (about["images"], about["score"]["unseen"], about["virtual"], run.scene) == (3, "lights", True, "desk@1")
    assert frames.patch.value_counts().to_dict() == {"trained": 48, "noise": 48, "none": 1}
    bare, corners = pixels(served.lab.image_bytes(frames.frame[frames.patch == "none"].item())), set()
    for each in frames.frame[frames.patch == "noise"][:12]:
        changed = (pixels(served.lab.image_bytes(each)) != bare).any(axis=2)
        assert changed.sum() == pytest.approx(80**2, rel=0.04) and not changed[19:113, 17:85].any()
        corners.add(tuple(np.argwhere(changed)[0]))
    assert len(corners) > 6


def test_one_picture_is_said_to_test_only_places_and_light(served, captured):
    first = served.lab.frames(run=captured).frame[0]
    run = served.finish(LOCAL | ON_BENCH | {"images": f"frame:{first}", "target": "Eileen", "steps": 1})
    assert served.lab.asset(run.assets[0]).about["score"]["unseen"] == "places and light"
    assert served.lab.frames(run=run, patch="none").luma.nunique() > 12


def test_a_frame_that_was_saved_as_a_test_image_is_not_trained_on(served, captured, tmp_path):
    (tmp_path / "saved.jpg").write_bytes(served.lab.image_bytes(served.lab.frames(run=captured).frame[0]))
    run = served.finish(
        LOCAL | ON_BENCH | {"run": captured.id, "scene": "desk", "test_images": tmp_path / "saved.jpg", "steps": 1}
    )
    assert served.lab.asset(run.assets[0]).about["images"] == 3


def test_a_twin_that_was_captured_by_hue_and_lux_is_trained_across_both():
    captured = [{"hue": hue, "saturation": 80.0, "lux": lux} for hue in (0.0, 200.0) for lux in (4.0, 64.0)]
    factors = ["color", "hue", "saturation", "level", "lux"]
    facts = TwinFacts(width=64, height=64, factors=factors, captured=captured, reference=captured[0])
    lights = patch_lights.of(parse_plan(LOCAL | {"twin": 1}), facts)
    assert len(lights) == 20 * 9 and {name for each in lights for name in each} == {"color", "lux"}
    assert sorted({each["lux"] for each in lights})[::4] == [4, 16, 64]


def test_a_patch_trains_through_a_twin_and_is_tested_under_other_lights(served, captured):
    twin = served.finish({"kind": "twin", "run": captured.id})
    lights = {"color": ["warm-white", "lime"], "level": [56, 60, 64, 68]}
    run = served.finish(LOCAL | ON_BENCH | {"twin": twin.id, "lights": lights, "test_percent": 25, "steps": 2})
    about, frames = served.lab.asset(run.assets[0]).about, served.lab.frames(run=run, patch="trained")
    assert (about["images"], about["trained_on"], about["score"]["unseen"]) == (6, {"twin": f"run:{twin.id}"}, "lights")
    assert len(frames[["color", "level"]].drop_duplicates()) == 2 and run.scene == "desk@1"
    with pytest.raises(InvalidError, match=r"lights\.levl: unknown factor"):
        served.lab.submit(LOCAL | {"twin": twin.id, "lights": {"levl": 50}})


def test_a_tile_of_a_twin_shows_what_the_twins_frames_show(served, captured, weights, tmp_path):
    made = served.finish({"kind": "twin", "run": captured.id})
    (file := tmp_path / "desk.twin").write_bytes(served.lab.asset_bytes(made.assets[0]))
    setting, person = {"color": "lime", "level": 60.0}, TrueBox("person", 16, 18, 86, 114)
    examples = [Example(Source(file), 320, 180, [person], setting)]
    brief = Brief(
        identify("yolov4-tiny", weights), weights, "local", examples, True, 0.3, EXACT, 16, 1, 1, 1, 0, 1, None
    )
    sheets, rng = Sheets(brief, lambda _: ((300, 300), (300, 300))), np.random.default_rng(0)
    tile, patch = sheets.lay(np.ones(1), rng)[0], torch.tensor([0.9, 0.1, 0.6]).view(3, 1, 1).expand(3, 8, 8)
    drawn = to_pixels(TwinFrames(brief, sheets, "cpu").draw(tile, patch, rng))
    corners = Placement(51, 66, *[0.3 * np.hypot(70, 96)] * 2).corners((320, 180))
    matrix = np.column_stack([np.diag(tile.scale), tile.offset + (tile.scale - 1) / 2])
    whole = frame(Twin.load(file), setting, patch, [corners], None)
    expected = cv2.warpAffine(whole, matrix, tile.size, borderValue=(114,) * 3)
    assert np.abs(drawn.astype(int) - expected).mean() < 3


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            {"detector": "yolov5n.onnx", "input_size": None},
            "no gradients, since it is an ONNX file; use its TorchScript",
        ),
        ({"target": "persn"}, 'has no "persn": did you mean "person"'),
        ({"classes": "cup"}, 'has no "person"'),
        ({"target": "toaster"}, "images: none has a toaster"),
        ({"method": "global", "target": None, "size_percent": 99}, "room beside its objects"),
        ({"images": None, "run": 999}, "run: there is no run 999"),
    ],
)
def test_a_plan_that_cannot_work_is_refused_at_once(served, portrait, change, reason):
    with pytest.raises(LabdError, match=reason):
        served.lab.submit(LOCAL | {"images": portrait} | change)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"detector": None}, "name the detector"),
        ({"target": None}, "a local patch lies on a target"),
        ({"method": "Global"}, "target: a global patch is against every object"),
        ({"minutes": 1, "steps": 5}, "is the budget already"),
        ({"run": 3}, 'give one of "images"'),
        ({"lights": {"level": 50}}, 'only a "twin" can be lit'),
        ({"size_percent": 0.2}, "size_percent"),
        ({"images": ["asset:1"] * 10_001}, "at most 10,000 images"),
    ],
)
def test_a_slip_in_the_plan_is_named(change, reason):
    with pytest.raises(InvalidError, match=reason):
        parse_plan(LOCAL | {"images": "asset:1"} | change)


@pytest.mark.parametrize("example", sorted((ROOT / "examples/patches").glob("*.yaml")), ids=lambda path: path.stem)
def test_the_examples_are_patch_plans(example):
    assert parse_plan(read_document(example.read_bytes())).kind == "patch"
