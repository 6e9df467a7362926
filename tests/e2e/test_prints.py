"""From a patch's file to paper, the bench, its photo and a digital run."""

import io
import json

import numpy as np
import pypdfium2
import pytest
from PIL import Image

from labd.core.errors import InvalidError

NO_DAEMON = {"LABD_URL": "http://127.0.0.1:1"}


@pytest.fixture
def patch(tmp_path):
    grain = np.random.default_rng(0).choice(np.array([0, 255], np.uint8), (8, 8, 3))
    Image.fromarray(grain).resize((64, 64), Image.BICUBIC).save(tmp_path / "local-12cm.png")
    return tmp_path / "local-12cm.png"


def upload(served, file, name=None):
    return served.http.post("/v1/assets", params={"name": name or file.name}, content=file.read_bytes()).json()["id"]


def test_a_print_answers_a_prompt_and_its_photo_is_the_patch_of_a_digital_run(shared_bench, patch, tmp_path):
    served, lab, folder = shared_bench, shared_bench.lab, shared_bench.bench.folder
    plan = {"manual": {"patch": "local-12cm"}, "sweep": {"level": [60]}, "frames": 1, "cameras": ["ausdom"]}
    run = served.reach(lab.submit(plan), "waiting")
    seen = served.cli_json(
        "place", folder, patch, "--cm", 12, "--at", "250,90", "--camera", "ausdom", "--rotation-z", 10
    )
    run.confirm()
    [frame] = lab.frames(run=served.finish(run)).itertuples()
    assert served.bench.truth().by_sha256()[frame.sha256][0].placed == "local-12cm"
    assert served.cli("place", folder, "--none").returncode == 0
    assert served.bench.control.state().placed is None

    figure, photographed = tmp_path / "colors.svg", tmp_path / "photographed.png"
    found = served.cli_json("patch", "colors", patch, f"frame:{frame.frame}", "-o", figure, "--rectified", photographed)
    assert np.array(found["corners"]) == pytest.approx(np.array(seen["ausdom"]["corners"]), abs=1)
    assert found["channels"]["saturation"]["shift"] < -10
    assert found["simulated"]
    assert "SIMULATED" in figure.read_text()

    typed = lab.patches.colors(patch, f"frame:{frame.frame}", np.array(seen["ausdom"]["corners"])[[2, 0, 1, 3]])
    table = typed.table().set_index("channel")
    assert table.photo_mean["red"] == pytest.approx(found["channels"]["red"]["photo"]["mean"], abs=1)
    assert lab.patches.colors(patch, found["rectified"], "0,0 1,0 1,1 0,1").simulated

    Image.new("RGB", (128, 128)).save(tmp_path / "black.png")
    sweep = {"patch": "seen", "patch_x": 64, "patch_y": 64, "size": "64px"}
    digital = {"kind": "digital", "image": tmp_path / "black.png", "patches": {"seen": found["rectified"]}}
    [pasted] = lab.frames(run=served.finish(digital | {"sweep": sweep})).frame
    middle = np.asarray(Image.open(io.BytesIO(lab.image_bytes(pasted))), float)[32:96, 32:96]
    assert np.abs(middle - np.asarray(Image.open(photographed))).mean() < 2

    assert served.cli("download", f"frame:{frame.frame}", "-o", tmp_path).returncode == 0
    photo, options = (
        tmp_path / f"frame-{frame.frame}-simulated.jpg",
        ["-o", tmp_path / "c.png", "--rectified", photographed],
    )
    alone = served.cli("patch", "colors", patch, photo, *options, "--json", **NO_DAEMON)
    assert json.loads(alone.stdout)["channels"] == found["channels"]


def test_the_pdf_is_the_same_from_a_file_an_asset_and_rest(shared_bench, patch, tmp_path):
    served, asset, options = shared_bench, upload(shared_bench, patch), ["--cm", 7, "--cm", 10, "--noise", "-o"]
    assert served.cli("patch", "print", patch, *options, tmp_path / "a.pdf", **NO_DAEMON).returncode == 0
    assert served.cli("patch", "print", f"asset:{asset}", *options, tmp_path / "b.pdf").returncode == 0
    reply = served.http.get(f"/v1/patches/pdf?patch=asset:{asset}&cm=7&cm=10&noise=true")
    assert reply.headers["content-type"] == "application/pdf"
    assert (tmp_path / "a.pdf").read_bytes() == (tmp_path / "b.pdf").read_bytes() == reply.content
    document = pypdfium2.PdfDocument(served.lab.patches.pdf(patch, cm=np.float64(7), paper="letter"))
    assert document[0].get_size() == pytest.approx((612, 792))
    assert "local-12cm" in document[0].get_textpage().get_text_range()
    document.close()


def test_an_asset_is_listed_and_downloaded_only_into_the_folder_asked_for(shared_bench, patch, tmp_path):
    asset, folder = upload(shared_bench, patch, "../up.png"), tmp_path / "saved"
    folder.mkdir()
    assert f"asset:{asset} " in shared_bench.cli("assets").stdout
    assert shared_bench.cli("download", asset, "-o", folder).returncode == 0
    assert [(file.name, file.read_bytes()) for file in folder.iterdir()] == [("up.png", patch.read_bytes())]
    assert "exists" in shared_bench.cli("download", f"asset:{asset}", "-o", folder).stderr


def test_slips_are_refused_with_their_cause(shared_bench, patch, tmp_path):
    served, patches = shared_bench, shared_bench.lab.patches
    (tmp_path / "notes.txt").write_text("no picture")
    with pytest.raises(InvalidError, match=r"notes\.txt: not a JPEG"):
        patches.pdf(tmp_path / "notes.txt", cm=7)
    with pytest.raises(InvalidError, match="whole frame"):
        patches.pdf("frame:1", cm=7)
    with pytest.raises(InvalidError, match="photo: there is no asset 999"):
        patches.colors(patch, 999)
    assert "opens no path" in served.http.get("/v1/patches/pdf", params={"patch": str(patch), "cm": 7}).text
    before = patch.read_bytes()
    assert "choose another name" in served.cli("patch", "colors", patch, patch, "--rectified", patch).stderr
    assert patch.read_bytes() == before
