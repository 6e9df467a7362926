"""Today's code on the stores that the released code wrote. docs/development.md describes them."""

import io
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from PIL import Image

from labd.client.backup import back_up
from tests.bench import run_bench
from tests.compatibility.expected import build_expected_responses
from tests.compatibility.record import Responses, assert_contains, load_postgres_dump
from tests.lab import Served, serve, soon


@dataclass(frozen=True)
class Store:
    served: Served
    released_backup: Path
    responses: Responses
    """Fetched before any test changes the store."""


def list_columns(rows):
    return sorted({column for row in rows for column in row})


def decode_image(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGBA")).astype(int)


@pytest.fixture(scope="module")
def expected_responses(record):
    return build_expected_responses(record)


@pytest.fixture(scope="module")
def bench(tmp_path_factory, released_directory):
    with run_bench(tmp_path_factory.mktemp("format-1") / "bench", photo=released_directory / "scene.png") as started:
        yield started


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def store(request, tmp_path_factory, released_directory, record, bench, kept):
    data_directory = tmp_path_factory.mktemp(request.param) / "data"
    settings_file = bench.folder / f"{request.param}.toml"
    settings = {"data": str(data_directory), "timezone": "UTC", "min_free_gb": 0.01}
    settings_file.write_text(tomli_w.dumps(bench.table | settings))
    environment = {"LABD_MODELS": released_directory / "models", "LABD_CACHE": kept / "detectors"}
    released_store = released_directory / request.param
    shutil.copytree(released_store / "data", data_directory)
    if request.param == "postgres":
        environment["LABD_DATABASE"] = request.getfixturevalue("postgres").new_database()
        load_postgres_dump(environment["LABD_DATABASE"], released_directory)
    with serve(settings_file, **environment) as served:
        yield Store(served, released_store / "backup", Responses.fetch(served, record.responses.by_path))


def test_the_store_has_every_kind_of_run(record):
    kinds = {state: set() for state in ("completed", "paused", "cancelled")}
    for run in record.responses.list_runs():
        kinds[run["state"]].add(run["kind"])
    assert kinds["completed"] == {"physical", "calibration", "media", "digital", "twin", "patch", "photosim"}
    assert kinds["paused"] == kinds["completed"] - {"calibration"}


def test_tables_have_the_released_rows_with_the_named_changes(store, expected_responses):
    expected = {path: reply for path, reply in expected_responses.by_path.items() if path.startswith("/v1/tables/")}
    readable = {path: reply for path, reply in expected.items() if reply["status"] == 200}
    assert_contains(store.responses.by_path, {path: {"status": reply["status"]} for path, reply in expected.items()})
    assert_contains(store.responses.by_path, readable)
    for path, reply in readable.items():
        assert list_columns(store.responses.get_body(path)) == list_columns(reply["body"]), path


def test_runs_and_their_events_are_as_released_with_the_named_changes(store, expected_responses):
    expected = {path: reply for path, reply in expected_responses.by_path.items() if path.startswith("/v1/runs/")}
    assert_contains(store.responses.by_path, expected)


@pytest.mark.parametrize(
    "path",
    ["assets", "scenes", "scenes/desk@1", "tokens", "studies/1", "studies/1/trials?format=json"],
)
def test_other_resources_are_unchanged(store, record, path):
    assert_contains(store.responses.get_body(f"/v1/{path}"), record.responses.get_body(f"/v1/{path}"), path)


def test_the_rig_keeps_its_calibration_and_setup(store, record):
    released = record.responses.get_body("/v1/rigs/bench")
    expected = {key: released[key] for key in ("calibration", "setup", "setup_confirmed")}
    assert_contains(store.responses.get_body("/v1/rigs/bench"), expected, "rig")


def test_the_schedule_is_unchanged(store, record):
    [released] = record.responses.get_body("/v1/schedules")
    expected = dict(released)
    if datetime.fromisoformat(released["next_at"]) <= datetime.now(UTC):
        del expected["next_at"]  # The daemon advances a schedule whose time has passed.
    assert_contains(store.responses.get_body("/v1/schedules"), [expected], "schedules")


def test_every_frame_has_the_released_pixels(store, record, released_directory):
    for path in (released_directory / "downloads/frames").iterdir():
        expected = decode_image(path.read_bytes())
        actual = decode_image(store.served.lab.image_bytes(path.name))
        np.testing.assert_array_equal(actual, expected, f"frame {path.name}")
    statuses = [store.served.http.get(f"/v1/frames/{frame}/image").status_code for frame in record.deleted_frames]
    assert statuses == [410]


def test_every_asset_has_the_released_content(store, record, released_directory):
    for asset in record.responses.get_body("/v1/assets"):
        expected = (released_directory / "downloads/assets" / str(asset["id"])).read_bytes()
        actual = store.served.lab.asset_bytes(asset["id"])
        if asset["name"].endswith((".twin", ".json", ".csv", ".mp4")):
            assert actual == expected, asset["name"]
        else:
            np.testing.assert_array_equal(decode_image(actual), decode_image(expected), asset["name"])


def test_a_token_still_works_and_a_revoked_one_does_not(store, record):
    for token, expected_status in ((record.token, 200), (record.revoked_token, 401)):
        reply = store.served.http.get("/v1/runs", headers={"Authorization": f"Bearer {token}"})
        assert reply.status_code == expected_status


def test_a_participant_continues_with_the_same_link(store, record):
    [participant] = record.responses.get_body("/v1/studies/1")["participants"]
    headers = {"Authorization": f"Bearer {record.participant_secret}"}
    path = f"/v1/participant/trials/{'0' * 32}"
    assert store.served.http.put(path, headers=headers).json()["trial"] == participant["answered"] + 1
    assert store.served.http.get(f"{path}/image", headers=headers).status_code == 200


def test_the_id_of_a_deleted_run_is_not_used_again(store, record):
    deleted_run_id = max(run["id"] for run in record.responses.list_runs()) + 1
    run = store.served.lab.submit({"sweep": {}, "start_at": soon(3600)}).cancel()
    assert run.id == deleted_run_id + 1


def test_paused_runs_continue_to_completion(store, record):
    lab = store.served.lab
    paused_runs = [lab.run(run["id"]).resume() for run in record.responses.list_runs() if run["state"] == "paused"]
    for run in paused_runs:
        store.served.finish(run)
        trials = lab.trials(run=run, status="ok")
        assert sorted(trials.step) == list(range(1, run.progress.steps + 1)), run
        assert run.progress.scorings_done == run.progress.scorings, run

    physical_id = record.responses.get_run("paused physical")["id"]
    checked_trials = [row["trial"] for row in record.responses.get_rows("trials", physical_id)][:-1]
    assert set(checked_trials) <= set(lab.trials(run=physical_id, status="ok").trial)


def test_a_backup_into_the_released_backup_directory_is_incremental(store, tmp_path):
    backup_directory = shutil.copytree(store.released_backup, tmp_path / "backup")
    released_files = set(backup_directory.glob("files/??/*"))
    store.served.http.post("/v1/assets?name=new.txt", content=b"after the upgrade").raise_for_status()
    backup = back_up(store.served.lab.connection, backup_directory)
    assert backup.lost == []
    assert backup.fetched == len(set(backup_directory.glob("files/??/*")) - released_files) > 0
