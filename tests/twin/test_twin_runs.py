import numpy as np
import pytest

from labd.core.errors import InvalidError
from labd.imaging.reading import read_rgb
from labd.imaging.tensors import to_pixels
from labd.twin.model import Twin
from tests.conftest import ROOT
from tests.lab import serve_bench

CHART = ROOT / "examples/twin/chart.png"
CAPTURE = [
    {"color": "warm-white", "level": [0, 30, 65, 100]},
    {"color": ["saturated-red", "lime", "blue"], "level": 65},
]


def test_a_twin_run_foretells_the_benchs_frames_under_another_light(tmp_path):
    with serve_bench(tmp_path / "desk", lamps=2) as served:
        lab, common = served.lab, {"cameras": "lifecam", "frames": 3}
        capture = served.finish(common | {"conditions": CAPTURE})
        other = served.finish(common | {"sweep": {"color": "pink", "level": 50}})
        served.bench.control.place("chart", CHART, cm=18)
        shown = served.finish(common | {"sweep": {"level": 60}})
        served.bench.control.place(None)
        run = served.finish({"kind": "twin", "run": capture.id, "proof": {"file": CHART, "run": shown.id}})
        [asset] = map(lab.asset, run.assets)
        (tmp_path / "twin").write_bytes(lab.asset_bytes(asset.id))
        (tmp_path / "real").write_bytes(lab.image_bytes(int(lab.frames(run=other.id).frame[0])))
        assert asset.about.items() >= {"camera": "lifecam", "run": capture.id, "virtual": True}.items()
        assert asset.about["proof_rms"] < 10
        assert any("Held-out error" in event.message for event in run.events())
        assert "SIMULATED" in run.figure("held-out-lifecam").get_supxlabel()
        for plan, words in [
            ({"run": 99}, "no run 99"),
            ({"run": run.id}, "must be a physical run"),
            ({"run": other.id}, "needs several"),
            ({"run": capture.id, "camera": "lifecom"}, 'did you mean "lifecam"'),
            ({"run": capture.id, "setup": 2}, "set-ups 1 only"),
            ({"run": capture.id, "proof": {"file": CHART, "run": run.id}}, "proof: .* must be a physical run"),
        ]:
            with pytest.raises(InvalidError, match=words):
                lab.dry_run({"kind": "twin", **plan})
        filled = served.finish(common | {"sweep": {"fill.level": 50}})
        with pytest.raises(InvalidError, match=r"fill\.level: that lamp was never on"):
            filled.imitate("twin", twin=run.id)
    made = to_pixels(Twin.load(tmp_path / "twin").render({"color": "pink", "level": 50}))
    real = read_rgb(tmp_path / "real").astype(float)
    assert np.mean((made - real) ** 2) < 0.03 * real.var()
