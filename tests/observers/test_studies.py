"""Studies through a real daemon, with scripted participants."""

import io
import math
import secrets
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from labd.client.studies import analyze_files
from labd.core import places
from labd.core.errors import LabdError
from tests.e2e.test_access import routes
from tests.observers.filled import CENTRES, PLAN, serve_filled

TIMING = {"fixation_ms": 800, "frame_ms": 16.7, "scale": 1}
RESPONSE = {"search_ms": 700, "click": [1, 2], "edge": [3, 4], **TIMING}


class Script:
    def __init__(self, served, invitation):
        self.http, self.code, self.secret = served.http, invitation.code, invitation.link.partition("#")[2]

    def call(self, method, path, body=None):
        return self.http.request(method, path, json=body, headers={"Authorization": f"Bearer {self.secret}"})

    def start(self, key=None):
        path = f"/v1/participant/trials/{key or secrets.token_hex(16)}"
        return path, self.call("PUT", path)


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def served(request, tmp_path_factory):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    with serve_filled(tmp_path_factory.mktemp("studies"), url) as started:
        yield started


@pytest.fixture
def study(served):
    return served.lab.studies.create(PLAN)


@pytest.fixture
def script(served, study):
    return Script(served, served.lab.studies.invite(study.id))


def test_a_link_opens_its_own_trials_and_no_other_route_and_is_stored_only_as_a_hash(served, study, script):
    opened = {path for method, path in routes(served) if script.call(method, path).status_code != 401}
    assert {path for path in opened if not path.startswith("/v1/participant")} == {"/healthz"}
    path, trial = script.start()
    assert set(trial.json()) == {"trial", "block", "mirrored"}
    other = Script(served, served.lab.studies.invite(study.id))
    assert other.call("GET", f"{path}/image").status_code == 404
    assert other.call("PUT", f"{path}/response", RESPONSE).status_code == 404
    stored = served.http.get("/v1/backup/database").content
    assert b"study_trials" in stored
    assert script.secret.encode() not in stored + served.log().encode()


def test_a_revoked_link_is_dead_a_new_one_goes_on_and_withdrawing_deletes_the_responses(served, study, script):
    studies = served.lab.studies
    script.call("PUT", f"{script.start()[0]}/response", RESPONSE)
    renewed = Script(served, studies.relink(study.id, script.code.lower()))
    assert (script.start()[1].status_code, renewed.start()[1].json()["trial"]) == (401, 2)
    studies.revoke(study.id, script.code)
    assert (renewed.start()[1].status_code, len(studies.trials(study.id))) == (401, 2)
    with pytest.raises(LabdError, match="code"):
        studies.withdraw(study.id, "..")
    studies.withdraw(study.id, script.code)
    assert studies.trials(study.id).empty
    assert studies.invite(study.id).code != script.code


def test_retries_and_racing_tabs_count_nothing_twice(served, study, script):
    with ThreadPoolExecutor(6) as pool:
        same = list(pool.map(script.start, ["k" * 16] * 6))
        assert [reply.json()["trial"] for _, reply in same] == [1] * 6
        tabs = list(pool.map(script.start, [None] * 6))
        assert sorted(reply.json()["trial"] for _, reply in tabs) == [2, 3, 4, 5, 6, 7]
        path = same[0][0]
        bodies = [RESPONSE | {"search_ms": 500 + 100 * (each % 2)} for each in range(6)]
        replies = pool.map(lambda body: script.call("PUT", f"{path}/response", body).status_code, bodies)
        assert sorted(replies) == [200] * 3 + [409] * 3
    assert served.lab.studies.trials(study.id).answered.tolist() == [True] + [False] * 6
    assert script.call("GET", f"{path}/image").status_code == 409
    assert [script.start()[1].status_code for _ in range(3)] == [200, 200, 409]


def test_only_a_click_beside_the_target_can_be_excluded_for_its_error(served, study, script):
    for aside in (0, 25, 25, 60):
        path, trial = script.start()
        x, y = CENTRES[served.lab.studies.trials(study.id).stimulus.iloc[-1]]
        click = [(1000 - x if trial.json()["mirrored"] else x) + aside, y]
        script.call("PUT", f"{path}/response", RESPONSE | {"click": click})
    script.start()
    found = served.http.get(f"/v1/studies/{study.id}/analysis?max_error_px=20").json()
    assert (found["trials"], found["mislocated"], found["unanswered"]) == (4, 1, 1)


@pytest.mark.parametrize("change", [{"search_ms": 0}, {"click": ["NaN", 1]}, {"edge": [1]}, {"name": "Ada"}])
def test_a_response_that_makes_no_sense_is_refused(script, change):
    assert script.call("PUT", f"{script.start()[0]}/response", RESPONSE | change).status_code == 422


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"run": 9}, "no run 9"),
        ({"label": "person"}, 'exactly one "person"'),
        ({"stimuli": 9}, "only 8 frames"),
        ({"practice": 5}, "leave 4 other"),
        ({"skip": [1, 2, 3, 4, 5]}, "only 3 frames"),
        ({"blocks": 9}, "cannot fill"),
        ({"locations": 2}, 'sized by "stimuli"'),
        ({"where": {"blok": "east"}}, 'did you mean "block"'),
        ({"detector": "other"}, "has not scored"),
        ({"picture_deg": 100}, "do not fit"),
    ],
)
def test_a_plan_that_cannot_be_drawn_is_refused_with_its_cause(served, change, cause):
    with pytest.raises(LabdError, match=cause):
        served.lab.studies.create(PLAN, **change)


def test_deleting_a_study_leaves_its_twin_whole_and_a_lost_picture_uses_up_no_trial(served, study):
    studies, alone = served.lab.studies, {"stimuli": 2, "practice": 0}
    studies.delete(studies.create(PLAN).id)
    assert all(served.lab.asset_bytes(each.asset) for each in study.stimuli)
    small = studies.create(PLAN, **alone)
    script = Script(served, studies.invite(small.id))
    for each in small.stimuli:
        places.file_path(served.folder / "data" / places.FILES, served.lab.asset(each.asset).sha256).unlink()
    assert "missing from the store" in script.start()[1].json()["detail"]
    assert studies.trials(small.id).empty


def test_a_study_outlives_its_run_and_its_pictures_and_its_export_gives_the_same_analysis(tmp_path):
    with serve_filled(tmp_path) as served:
        studies = served.lab.studies
        study = studies.create(PLAN, name="<b>", stimuli=7)
        assert "No results" in studies.report(study.id)
        assert served.http.delete("/v1/runs/1").status_code == 204
        people = [Script(served, studies.invite(study.id)) for _ in range(2)]
        for script in people:
            while (started := script.start())[1].status_code == 200:
                path, trial = started
                shown = pixels(script.call("GET", f"{path}/image").content)[:, :: -1 if trial.json()["mirrored"] else 1]
                y, x = np.argwhere(shown[..., 0] == 255).mean(0) + 0.5
                response = {"search_ms": 2 * y, "click": [x + 30, y + 40], "edge": [500, 250], **TIMING}
                assert script.call("PUT", f"{path}/response", response).status_code == 200

        trials = studies.trials(study.id)
        assert trials.error_px.tolist() == pytest.approx([50] * 30)
        assert (trials.click_x - trials.target_x).tolist() == pytest.approx(np.where(trials.mirrored, -30, 30))
        from_centre = [math.dist(CENTRES[each], (500, 250)) for each in trials.stimulus]
        assert trials.conspicuity_deg.tolist() == pytest.approx(np.degrees(np.arctan(np.array(from_centre) / 1000)))
        assert set(trials.factor_block) == {"east"}
        assert len({tuple(own.stimulus) for _, own in trials.groupby("participant")}) == 2

        served.http.delete(f"/v1/assets/{study.stimuli[0].asset}")
        assert studies.get(study.id).pictures_gone == [study.stimuli[0].stimulus]
        with pytest.raises(LabdError, match="were deleted"):
            studies.invite(study.id)
        page = studies.report(study.id)
        assert ("1 of the 8 pictures were deleted" in page, "<b>" in page) == (True, False)

        found = studies.analyze(study.id)
        assert (found.trials, found.simulated, found.correlations[-3].r) == (28, False, pytest.approx(-1))
        assert served.cli("study", "export", study.id, "-o", tmp_path / "own.csv").returncode == 0
        assert "\"'=" in (tmp_path / "own.csv").read_text()
        assert analyze_files(tmp_path / "own.csv").correlations == found.correlations
        uploaded = served.http.post("/v1/study-analysis", content=(tmp_path / "own.csv").read_bytes()).json()
        assert uploaded["correlations"] == served.cli_json("study", "analyze", study.id)["correlations"]
        assert served.http.get(f"/v1/studies/{study.id}/figures/agreement?format=pdf").content.startswith(b"%PDF")
