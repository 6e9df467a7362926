"""The manual's commands and Python, run against one small bench. Each page gets the files and runs that it assumes.

To be quick, plans have fewer steps and frames, and train for one step. Every such change is written here.
"""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from labd.cli.init import FIRST_PLAN
from labd.client.connection import Connection
from labd.core.runs import FINISHED
from tests.conftest import ROOT
from tests.e2e.manual import PAGES, Reader, blocks, is_run, shell_lines
from tests.lab import TOKEN, serve_bench, soon, until
from tests.twin import world

FEW = {"cameras": "lifecam", "frames": 1, "repeats": 1, "seed": 1}
ONE_SETPOINT = FEW | {"sweep": {"level": 70}}
FIVE_SETPOINTS = [{"color": "warm-white", "level": [40, 70]}, {"color": ["saturated-red", "lime", "blue"], "level": 70}]
QUICK = {"detectors": "yolo11n", "input_size": 320}
ONE_STEP = {"minutes": None, "steps": 1, "input_size": 320, "resolution_px": 32, "batch": 1, "seed": 1}
CUP = {"cameras": {"lifecam": {"objects": [{"class": "cup", "box": [154, 96, 202, 138]}]}}}
PERSON = {"cameras": {"lifecam": {"objects": [{"class": "person", "box": [16, 18, 86, 114]}]}}}
WALKS = {}
FOLLOWED = [
    name
    for name in PAGES
    if blocks(name, "python") or any(is_run(line) for text in blocks(name, "sh") for line in shell_lines(text))
]


@pytest.fixture(scope="module")
def bench(shared_data, kept, tmp_path_factory):
    """With `sweep` and its `frame`, for the pages that speak of a finished physical run."""
    models = tmp_path_factory.mktemp("models")
    shutil.copyfile(shared_data / "models/yolo11n.pt", models / "yolo11n.pt")
    environment = {"LABD_MODELS": models, "LABD_CACHE": kept / "detectors", "CUDA_VISIBLE_DEVICES": "-1"}
    with serve_bench(tmp_path_factory.mktemp("manual") / "desk", environment, {"name": "right"}, speed=20) as served:
        served.data = shared_data
        served.sweep = served.finish(FEW | {"sweep": {"level": [55, 70]}, "detectors": "yolo11n"})
        served.frame = int(served.lab.frames(run=served.sweep).frame[0])
        yield served


@pytest.fixture
def reader(bench, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"LABD_URL": bench.url, "COLUMNS": "200", "LABD_TOKEN": TOKEN, "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("LABD_DATABASE", raising=False)
    Path("desk").symlink_to(bench.bench.folder)
    with ExitStack() as stack:
        # Commands and notebooks leave their connections to the end of the process, and this one goes on.
        def connect(connection, *arguments, connect=Connection.__init__):
            connect(connection, *arguments)
            stack.callback(connection.close)

        monkeypatch.setattr(Connection, "__init__", connect)
        yield Reader(bench, request.param)
    for schedule in bench.http.get("/v1/schedules").json():
        bench.http.delete(f"/v1/schedules/{schedule['id']}")
    for run in bench.lab.runs():
        if run.state not in FINISHED:
            bench.http.post(f"/v1/runs/{run.id}/cancel")
    bench.bench.control.place(None)
    until(lambda: bench.http.put("/v1/rigs/right/setup", json={"values": {}}).is_success)


@pytest.mark.parametrize("reader", FOLLOWED, indirect=True)
def test_a_reader_can_follow_the_page(reader):
    WALKS.get(reader.name, Reader.follow)(reader)


def walk(name):
    """For a page that assumes something. Any other is followed as it stands."""
    assert name in FOLLOWED
    return lambda function: WALKS.setdefault(name, function)


@walk("README.md")
def readme(page):
    page.plan("examples/first-sweep.yaml", **ONE_SETPOINT)
    page.swap({"run=1": f"run={page.next_run()}"})
    page.follow()


def forest(page):
    for name in ("person.png", "person_mask.png", "forest.png"):
        shutil.copyfile(page.served.data / "camouflage" / name, name)
    text = blocks("camouflage.md", "yaml")[0].replace(
        "{file: forest.png,", "{file: forest.png, region: [480, 0, 520, 560],"
    )
    page.plan("forest.yaml", text, spacing=10, **QUICK)


@walk("camouflage.md")
def camouflage(page):
    forest(page)
    run = page.next_run()
    page.swap({"camouflage 1": f"camouflage {run}", "report 1": f"report {run}", "run:1": f"run:{run}"})
    page.follow()
    assert "1/f" in page.said[f"labd camouflage {run}"]
    assert list(Path("outfits").glob("*.png"))


@walk("deployment.md")
def deployment(page):
    Path("labd.toml").write_text('name = "restored"')
    page.swap({"/mnt/backup/bench": "backup"})
    page.follow()
    assert "Restored" in page.said["labd restore backup"]


@walk("digital.md")
def digital(page):
    physical = page.served.finish(FEW | {"conditions": FIVE_SETPOINTS} | QUICK).id
    runs = " ".join(str(physical + later) for later in range(4))
    page.swap({"imitate 12": f"imitate {physical}", "12 13 14 15": runs})
    page.follow()
    assert Path(f"compare-{physical}.html").exists()


@walk("observers.md")
def observers(page):
    forest(page)
    page.plan("examples/observers/experiment-2b.yaml", locations=2, repeats=1, blocks=1, practice=0)
    shutil.copy(ROOT / "examples/observers/scripted.csv", "examples/observers")
    page.swap({"--run 1": f"--run {page.served.finish(page.lab.submit('forest.yaml')).id}"})

    def take_part():
        for person, line in enumerate(page.said["labd study invite 1 -n 6"].splitlines()[:3]):
            headers = {"Authorization": f"Bearer {line.partition('#')[2]}"}
            for trial in range(6):
                path = f"/v1/participant/trials/{person * 6 + trial:032x}"
                # The click is near enough to both places, mirrored or not.
                response = {"search_ms": 500 + 70 * trial + person, "click": [500, 378], "edge": [100 + trial, 400]}
                response |= {"fixation_ms": 800, "frame_ms": 16.7, "scale": 1}
                page.served.http.put(path, headers=headers).raise_for_status()
                page.served.http.put(f"{path}/response", json=response, headers=headers).raise_for_status()

    page.before["labd study show"] = take_part
    page.follow()
    assert len(Path("study-1.csv").read_text().splitlines()) == 1 + 3 * 6


@walk("overnight.md")
def overnight(page):
    page.plan("examples/overnight.yaml", start_at=soon(86_400), stop_by=None)
    page.plan("examples/first-sweep.yaml", **ONE_SETPOINT)
    page.swap({" 12": f" {page.served.sweep.id}"})
    page.follow()
    assert "0/540" in page.said["labd status"]


@walk("papers.md")
def papers(page):
    page.lab.scenes.save("desk", CUP)
    cut = {"manual": {"patch": "local-7cm", "target": "cup"}, "placements": 1, "detectors": "yolo11n"}
    page.plan("examples/patch-paper/hue.yaml", **FEW, **cut, sweep={"color": "lime", "level": 70})
    run = page.served.reach(page.lab.submit("examples/patch-paper/hue.yaml"), "waiting").confirm()
    page.swap({"run=4": f"run={page.served.finish(run).id}"})
    page.follow()
    assert len(page.names["rows"]) == 1


def photos_of_people(page):
    Path("photos").mkdir()
    for name in ("000000000036.jpg", "000000000086.jpg"):
        shutil.copyfile(page.served.data / "coco/images" / name, f"photos/{name}")
    page.plan("local.yaml", blocks("patches.md", "yaml")[0], **ONE_STEP)


@walk("patches.md")
def patches(page):
    photos_of_people(page)
    page.swap({"run:1": f"run:{(run := page.next_run())}"})
    page.follow()
    assert {f"local-{run}.png", f"noise-{run}.png", "patch.pdf"} <= {file.name for file in Path().iterdir()}


@walk("printing.md")
def printing(page):
    photos_of_people(page)
    earlier = page.served.finish(page.lab.submit("local.yaml"))
    Path("patch.png").write_bytes(page.lab.asset_bytes(earlier.assets[0]))
    photo = Image.new("RGB", (320, 240), "white")
    photo.paste(Image.open("patch.png").resize((96, 96)), (120, 60))
    photo.save("photo.jpg", quality=95)
    [frame] = page.lab.frames(run=page.served.finish({"kind": "media", "files": "photo.jpg"})).frame
    page.swap({"run:3": f"run:{earlier.id}", "--run 3": f"--run {earlier.id}"})
    page.swap({"asset:5": f"asset:{earlier.assets[0]}", "frame:120": f"frame:{frame}"})

    bare, trained, sweep, imitated = range(page.next_run(), page.next_run() + 4)
    page.plan("bare.yaml", (ROOT / "examples/printing/bare.yaml").read_text(), sweep={"level": [63, 70]})
    page.lab.scenes.save("person", PERSON)  # A patch needs a target that is detected.
    training = ONE_STEP | {"run": bare, "scene": "person", "target": "person"}
    page.plan("train.yaml", (ROOT / "examples/printing/train.yaml").read_text(), **training)
    page.plan("sweep.yaml", (ROOT / "examples/printing/sweep.yaml").read_text(), **ONE_SETPOINT)
    page.swap({"run:2": f"run:{trained}", "-2.png": f"-{trained}.png", "report 3": f"report {sweep}"})
    page.swap({"imitate 3": f"imitate {sweep}", "compare 3 4": f"compare {sweep} {imitated}"})
    page.follow()
    truth = page.served.bench.truth().by_sha256()
    placed = {row.patch: truth[row.sha256][0].placed for row in page.lab.frames(run=sweep).itertuples()}
    assert placed == {"none": None, "noise-7cm": f"noise-{trained}", "local-7cm": f"local-{trained}"}


@walk("rest.md")
def rest(page):
    page.plan("examples/first-sweep.yaml", **ONE_SETPOINT)
    page.follow()
    assert page.lab.run(page.next_run() - 1).state == "completed"


@walk("results.md")
def results(page):
    page.swap({'"yolo11n"}': '"yolo11n", "frames": 1, "cameras": "lifecam"}'})
    page.swap({"run=3": f"run={page.served.sweep.id}", "report 3": f"report {page.served.sweep.id}"})
    page.follow()
    assert list(Path("figures").glob("*.pdf"))


@walk("rig.md")
def rig(page):
    page.plan("first-sweep.yaml", FIRST_PLAN, **ONE_SETPOINT)
    page.swap({"labd calibrate": "labd calibrate --color warm-white", "report 2": f"report {page.next_run() + 1}"})
    page.follow()
    assert "lifecam" in page.said["labd doctor"]


@walk("scaling.md")
def scaling(page):
    page.plan("plan.yaml", "rig: right", **ONE_SETPOINT)
    page.follow()
    assert "Rig right" in page.said["labd status --rig right"]


@walk("scenes.md")
def scenes(page):
    coco = {"images": [{"id": 1, "file_name": "frame.jpg"}], "categories": [{"id": 1, "name": "cup"}]}
    coco["annotations"] = [{"image_id": 1, "category_id": 1, "bbox": [200, 90, 60, 50]}]
    Path("labels.json").write_text(json.dumps(coco))
    page.swap({"--frame 123": f"--frame {page.served.frame}"})
    page.follow()
    assert [each.box for each in page.lab.scenes.get("desk").content.cameras["lifecam"].objects] == [
        (200, 90, 260, 140)
    ]


@walk("twin.md")
def twin(page):
    page.plan("examples/twin/capture.yaml", **FEW, conditions=FIVE_SETPOINTS)
    page.plan("examples/twin/fit.yaml", run=page.next_run())
    Path("lights.csv").write_text(sheet := blocks("twin.md", "csv")[0])
    lamps = [world.FROM_LEFT * np.array([0.5, 0.1, 0.1]), world.FROM_LEFT * np.full(3, 0.5), world.FROM_RIGHT * 0.5]
    for file, *amounts in (line.split(",") for line in sheet.splitlines()[1:]):
        light = sum(float(amount) * lamp for amount, lamp in zip(amounts, lamps, strict=True))
        world.saved(Path(file), world.photo(world.SURFACES * light))
    Image.new("RGB", (8, 8), "red").save("patch.png")
    shutil.copyfile(ROOT / "examples/twin/chart.png", "chart.png")
    surfaces = world.SURFACES.copy()
    surfaces[5:59, 20:74] = 0.05 + 0.8 * (np.asarray(Image.open("chart.png").resize((54, 54), Image.BOX)) / 255) ** 2
    world.saved(Path("photo.png"), world.photo(surfaces * lamps[1]))
    page.follow()
    assert page.names["amounts"].grad.any()


@walk("virtual-bench.md")
def virtual_bench(page):
    page.follow()
    assert page.names["truth"].frames
