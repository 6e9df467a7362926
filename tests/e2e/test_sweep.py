"""The main job: a plan goes in over REST, and tables come out."""

import hashlib
import io
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from tests.audit import mislabelled
from tests.lab import serve_bench, until

PLAN = """name: colour and brightness
sweep:
  color: [saturated-red, warm-white]
  level: [45, 70]
frames: 2
repeats: 2
detectors: [yolo11n]
"""


def test_a_sweep_end_to_end_over_dtls_and_a_pty_with_real_weights(tmp_path, database_url, with_yolo):
    pytest.importorskip("DTLSSocket", reason="needs labd[tradfri]")
    (tmp_path / "plan.yaml").write_text(PLAN)
    with serve_bench(tmp_path / "bench", with_yolo | {"LABD_DATABASE": database_url}, small=False) as served:
        assert served.bench.table["lights"]["lamp"]["dtls"]
        run = served.cli_json("run", tmp_path / "plan.yaml", "--wait")
        assert run["state"] == "completed"
        assert run["progress"] == {"steps": 8, "steps_ok": 8, "scorings": 32, "scorings_done": 32}

        trials = served.lab.trials(run=run["id"], status="ok")
        assert sorted(zip(trials.color, trials.level, trials.repeat, strict=True)) == [
            (color, level, repeat)
            for color in ("saturated-red", "warm-white")
            for level in (45, 70)
            for repeat in (1, 2)
        ]
        assert trials.simulated.all()
        assert set(trials.verified_by) == {"camera+sensor"}
        assert (trials.lux_uncorrected == (trials.color == "saturated-red")).all()
        assert mislabelled(served, run["id"]) == []

        frames, logged = served.lab.frames(run=run["id"]), served.bench.truth().by_sha256()
        assert frames.sha256.nunique() == 32
        for frame in frames.itertuples():
            assert frame.lux_measured == pytest.approx(logged[frame.sha256][0].lux, abs=0.84)
        for frame in frames.groupby("camera").head(1).itertuples():
            data = served.lab.image_bytes(frame.frame)
            assert hashlib.sha256(data).hexdigest() == frame.sha256
            pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
            assert pixels.shape[0] == {"lifecam": 720, "ausdom": 1080}[frame.camera]
            assert frame.luma == pytest.approx(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY).mean(), abs=0.1)
            assert frame.clipped == pytest.approx((pixels.max(axis=2) >= 254).mean())

        reply = served.http.get("/v1/tables/detections", params={"run": run["id"], "format": "parquet"})
        detections = pd.read_parquet(io.BytesIO(reply.content))
        pd.testing.assert_frame_equal(detections, served.lab.detections(run=run["id"]))
        sure = detections[(detections.confidence > 0.5) & (detections.color == "warm-white")]
        assert sure[sure.label == "person"].frame.nunique() == sure[sure.label == "cat"].frame.nunique() == 16

        provenance = run["provenance"]
        assert provenance["devices"]["lifecam"]["model"] == "Microsoft LifeCam HD-3000"
        assert provenance["devices"]["lamp"]["firmware"]
        weights = (with_yolo["LABD_MODELS"] / "yolo11n.pt").read_bytes()
        assert provenance["detectors"][0]["weights_sha256"] == hashlib.sha256(weights).hexdigest()
        assert {"seed", "versions", "calibration"} <= provenance.keys()
        assert '"exposure_us": 15600' in trials.controls.iloc[0]
        until(lambda: served.bench.control.state().level == 0)
        assert "torch" not in Path(f"/proc/{served.process.pid}/maps").read_text()


def test_a_bad_plan_is_refused_before_anything_moves(shared_bench):
    before = len(shared_bench.bench.truth().commands), len(shared_bench.lab.runs())
    for plan, words in [
        ("sweep: {color: [blu]}", 'did you mean "blue"'),
        ("sweep: {color: {x: 0.1, y: 0.8}}", "xy(0.1, 0.8)"),
        ("sweep: {lifecam.exposure_us: 20000}", "fps"),
        ("sweep: {lifecam.exposure_us: 5000}", "3900 or 7800"),
        ("sweep: {}\ndetectors: [yolo11m.pth]", "detectors"),
        ("sweep: {}\ndetectors: [../../etc/passwd.pt]", "detectors"),
        ("sweep: {}\nstart_at: 2020-01-01 10:00", "past"),
        ("kind: media\nfiles: [/etc/passwd]", "opens no path"),
        ("kind: media\nfiles: [asset:99]", "no asset 99"),
    ]:
        reply = shared_bench.http.post("/v1/runs", content=plan)
        assert (reply.status_code, reply.headers["content-type"]) == (422, "application/problem+json")
        assert words in reply.json()["detail"]
    assert (len(shared_bench.bench.truth().commands), len(shared_bench.lab.runs())) == before


def test_hues_temperatures_small_steps_darkness_and_clipping_all_end_ok(shared_bench):
    conditions = [
        {"hue": [0, 120], "saturation": 90},
        {"color": ["3000K", {"x": 0.3, "y": 0.3}]},
        {"level": [0, 50, 50.4, 100]},
        {"level": 2, "color": "blue", "lifecam.exposure_us": 500},
    ]
    run = shared_bench.finish({"conditions": conditions, "frames": 2, "cameras": "lifecam", "order": "listed"})
    trials, frames = shared_bench.lab.trials(run=run, status="ok"), shared_bench.lab.frames(run=run)
    assert mislabelled(shared_bench, run) == []
    assert frames[frames.level == 100].clipped.min() > 0.1
    assert trials[trials.color == "blue"].verified_by.item() == "none"
    assert {shared_bench.bench.truth().by_sha256()[sha][0].exposure_us for sha in frames[frames.level == 2].sha256} == {
        500
    }


def test_lux_targets_are_hit_or_called_unreachable_with_the_range(shared_bench):
    run = shared_bench.finish(
        {"sweep": {"lux": [4, 25, 61], "color": ["warm-white", "blue"]}, "frames": 1, "cameras": "lifecam"},
        "incomplete",
    )
    trials = shared_bench.lab.trials(run=run, status=["ok", "unreachable"])
    hit, missed = trials[trials.status == "ok"], trials[trials.status == "unreachable"]
    assert sorted(zip(missed.color, missed.lux, strict=True)) == [("blue", 25), ("blue", 61)]
    assert missed.reason.str.contains(r"in blue the lamp gives 0\S* to [78]\S* lx").all()
    assert (abs(hit.lux_measured - hit.lux) <= np.maximum(0.03 * hit.lux, 0.84)).all()
    assert mislabelled(shared_bench, run) == []


def test_a_correction_factor_makes_a_cheap_sensor_right_in_that_colour(tmp_path):
    settings = {"lux_correction": {"Blue": 0.5}}
    with serve_bench(tmp_path, settings=settings, speed=20, sensor="tsl2591", spectral_error=True) as served:
        plan = {"sweep": {"lux": 6, "color": ["blue", "saturated-red"]}, "frames": 1, "cameras": "lifecam"}
        assert served.lab.dry_run(plan).uncorrected == ["saturated-red"]
        blue = served.lab.frames(run=served.finish(plan), color="blue").iloc[0]
        assert not blue.lux_uncorrected
        assert blue.lux_measured == pytest.approx(6, rel=0.03)
        assert served.bench.truth().by_sha256()[blue.sha256][0].lux == pytest.approx(6, rel=0.12)


@pytest.mark.parametrize(
    ("options", "verified_by"),
    [
        ({"sensor": "none"}, "camera"),
        ({"sensor": "modbus"}, "camera+sensor"),
        ({"sensor": "cl200a"}, "camera+sensor"),
        ({"sensor": "veml7700", "sensor_period": 5}, "camera+sensor"),
    ],
)
def test_every_kind_of_sensor_or_none_serves(tmp_path, options, verified_by):
    with serve_bench(tmp_path, speed=20, **options) as served:
        run = served.finish({"sweep": {"level": [45, 80]}, "frames": 1, "cameras": "lifecam"})
        assert mislabelled(served, run) == []
        logged = served.bench.truth().by_sha256()
        for frame in served.lab.frames(run=run).itertuples():
            assert frame.verified_by == verified_by
            assert verified_by == "camera" or frame.lux_measured == pytest.approx(logged[frame.sha256][0].lux, abs=0.6)


def test_two_lights_are_swept_apart(tmp_path):
    with serve_bench(tmp_path, speed=20, lamps=2) as served:
        run = served.finish({"sweep": {"level": [0, 60], "fill.level": [0, 60]}, "frames": 1, "cameras": "lifecam"})
        lux = served.lab.trials(run=run, status="ok").set_index(["level", "fill.level"]).lux_measured
        assert min(lux[60, 0], lux[0, 60]) > lux[0, 0] + 3
        assert lux[60, 60] == pytest.approx(lux[60, 0] + lux[0, 60] - lux[0, 0], abs=1.7)
