"""Notebooks, reports and exports."""

import contextlib
import csv
import io
import json
import re
import subprocess
import sys

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from labd.client import LabdError, plans
from tests.conftest import ROOT
from tests.lab import TOKEN, serve_bench

HOSTILE = "=1+1 <script>alert(1)</script> $\\frac$"


@pytest.fixture(scope="module")
def bench(tmp_path_factory, shared_data, kept):
    """The example notebook has been run on it: run 1 is a reference, and run 2 a sweep of the scene `notebook`."""
    folder = tmp_path_factory.mktemp("results")
    environment = {"LABD_MODELS": shared_data / "models", "LABD_CACHE": kept / "detectors"}
    with serve_bench(folder / "bench", environment, small=False) as served:
        served.notebook = nbformat.read(ROOT / "examples/sweep.ipynb", 4)
        kernel = served.environment | {"IPYTHONDIR": str(folder), "JUPYTER_RUNTIME_DIR": str(folder)}
        nbclient.NotebookClient(served.notebook).execute(env=kernel)
        served.lab.run(2).annotate(name=HOSTILE)
        yield served


def test_the_example_notebook_shows_a_run_tables_a_figure_and_a_frame(bench):
    shown = [
        output["data"]
        for cell in bench.notebook.cells
        for output in cell.get("outputs", [])
        if output.output_type == "execute_result"
    ]
    assert sum("image/png" in data for data in shown) == 2
    assert sum("<progress" in data.get("text/html", "") for data in shown) == 2
    assert set(bench.lab.trials(tag="example").run) == {2}


def test_the_client_imports_neither_torch_nor_pandas_nor_the_daemon():
    code = "import sys, labd.client; print({'torch', 'pandas', 'sqlalchemy', 'matplotlib', 'cv2'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_plain_pandas_reads_a_url_and_gets_what_the_client_gets(bench):
    for table in ("trials", "frames", "detections", "objects", "frame_metrics", "summaries"):
        url = f"{bench.url}/v1/tables/{table}?format=parquet&level=50.."
        plain = pd.read_parquet(url, storage_options={"Authorization": f"Bearer {TOKEN}"})
        assert len(plain)
        pd.testing.assert_frame_equal(plain, bench.lab.table(table, level=slice(50, None)))


def test_the_report_stands_alone_has_the_papers_table_and_keeps_a_name_as_text(bench, tmp_path):
    done = bench.cli("report", 2, "-o", tmp_path / "r.html", "--figures", tmp_path / "figures")
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page + bench.lab.run(2)._repr_html_()
    assert "&lt;script&gt;" in page
    assert "Simulated" in page
    assert re.findall(r'(?:src|href)="(?!data:)', page) == []
    assert page.count("data:image/jpeg") == 6
    cat = bench.lab.objects(run=2, color="blue", level=50, object="cat").confidence
    assert f'>{cat.mean():.3f}</td><td class="number quiet">{cat.std():.3f}<' in page
    names = {"confidence-by-color", "confidence-by-level", "map-by-color", "map-by-level", "lux"}
    assert {file.stem for file in (tmp_path / "figures").iterdir() if file.read_bytes().startswith(b"%PDF")} == names
    svg = bench.http.get("/v1/runs/2/figures/map-by-level", params={"threshold": 0.5}).text
    assert "SIMULATED" in svg
    assert "threshold 0.5, IoU 0.5" in svg


def test_a_figure_draws_the_tables_own_numbers(bench):
    panel = next(each for each in bench.lab.run(2).figure("confidence-by-level").axes if each.get_title() == "cup")
    means = bench.lab.objects(run=2, object="cup").groupby(["color", "level"]).confidence.mean()
    for line in panel.lines:
        assert line.get_xydata() == pytest.approx(means[line.get_label()].reset_index().to_numpy())
    assert len(panel.lines) == 2


def test_an_export_stands_alone_and_pycocotools_gets_labds_map_from_it(bench, tmp_path):
    folder = tmp_path / "out"
    assert bench.cli("export", 2, folder).returncode == 0
    assert "not empty" in bench.cli("export", 2, folder).stderr
    with (folder / "tables/objects.csv").open() as file:
        assert {row["name"] for row in csv.DictReader(file)} == {f"'{HOSTILE}"}
    assert json.loads((folder / "provenance.json").read_text())["scene"]["name"] == "notebook"
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(folder / "coco/annotations.json")
        sure = [
            box for box in json.loads((folder / "coco/detections-yolo11n.json").read_text()) if box["score"] >= 0.25
        ]
        scores = COCOeval(truth, truth.loadRes(sure), "bbox")
        scores.evaluate(), scores.accumulate(), scores.summarize()
    assert bench.lab.summaries(run=2, by=[]).map50.unique().item() == pytest.approx(scores.stats[1], abs=1e-6)
    assert len(truth.imgs) == 60
    frame, image = next(iter(truth.imgs.items()))
    exported, stored = (folder / image["file_name"]).read_bytes(), bench.lab.image_bytes(frame)
    assert (b"\xff\xc4" in exported[:1000], b"\xff\xc4" in stored[:1000]) == (True, False)
    assert np.array_equal(Image.open(io.BytesIO(exported)), Image.open(io.BytesIO(stored)))
    assert [Image.open(io.BytesIO(data)).info["comment"] for data in (exported, stored)] == [b"SIMULATED by labd"] * 2
    assert image["file_name"] == f"frames/{frame}-simulated.jpg"
    disposition = bench.http.get(f"/v1/frames/{frame}/image").headers["content-disposition"]
    assert disposition == f'inline; filename="frame-{frame}-simulated.jpg"'
    assert (folder / "tables/classes.csv").exists()


SWEEPS = [*sorted((ROOT / "examples").glob("*.yaml")), *sorted((ROOT / "examples/patch-paper").glob("*.yaml"))]


@pytest.mark.parametrize("example", SWEEPS, ids=lambda path: path.stem)
def test_each_example_sweep_is_accepted(bench, example):
    plan = plans.read(example)
    assert bench.lab.dry_run(plan | {"detectors": "yolo11n", "scene": plan.get("scene") and "notebook"}).steps >= 9


def test_no_result_is_stale_after_a_rescore_or_a_deletion(bench):
    lab = bench.lab
    run = bench.finish({"sweep": {}, "frames": 1, "cameras": "lifecam", "detectors": "yolo11n"})
    before, everything = lab.summaries(run=run), len(lab.detections())
    bench.finish(run.rescore({"model": "yolo11n", "name": "small", "input_size": 320}))
    assert set(lab.summaries(run=run).detector) == {"yolo11n", "small"}
    assert len(lab.detections()) > everything
    run.delete()
    assert len(before) > 0
    assert run.id not in set(lab.summaries().run)
    with pytest.raises(LabdError, match="no run"):
        lab.summaries(run=run)
