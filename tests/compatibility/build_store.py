"""Build the format 1 stores and record the daemon's responses. `generate` runs this inside the released code."""

import json
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import tests.bench
from tests.compatibility import build_runs
from tests.compatibility.inputs import write_inputs
from tests.lab import serve_bench, serve_no_devices
from tests.postgres import programs, run_postgres

TABLES = ("trials", "frames", "detections", "classes", "objects", "frame_metrics", "summaries")
SETTINGS = {"timezone": "UTC", "checks": {"every_steps": build_runs.CHECK_INTERVAL_STEPS, "every_s": 3600}}
LOW_RESOLUTION_BENCH = """
from dataclasses import replace
from labd.cli.main import main
from labd.sim.models import MODELS
MODELS.update({name: replace(model, small_size=(160, 90)) for name, model in MODELS.items()})
main()
"""


@contextmanager
def use_low_resolution_cameras():
    """Reduce the bench's frames to 160 × 90, since a twin of 320 × 180 takes over 1 MB."""
    build_command = tests.bench.sim_command

    def build_low_resolution_command(directory, **options):
        python, _, _, *arguments = build_command(directory, **options)
        return [python, "-c", LOW_RESOLUTION_BENCH, *arguments]

    with mock.patch.object(tests.bench, "sim_command", build_low_resolution_command):
        yield


def add_study(served, photosim_run):
    """Add a study whose participant has answered all but one trial, and return the participant's secret."""
    screen = {"width_cm": 60, "height_cm": 34, "distance_cm": 60}
    plan = {"screen": screen, "locations": 2, "repeats": 1, "blocks": 1, "practice": 1, "seed": 1}
    study = served.lab.studies.create(plan, run=photosim_run.id)
    secret = served.lab.studies.invite(study.id).link.partition("#")[2]
    headers = {"Authorization": f"Bearer {secret}"}
    for index in range(len(study.stimuli) - 1):
        path = f"/v1/participant/trials/{secrets.token_hex(16)}"
        served.http.put(path, headers=headers).raise_for_status()
        response = {"search_ms": 500 + 100 * index, "click": [20 + index, 30], "edge": [40, 5 * index]}
        timing = {"fixation_ms": 800, "frame_ms": 16.7, "scale": 1}
        served.http.put(f"{path}/response", json=response | timing, headers=headers).raise_for_status()
    return secret


def add_token(served, name):
    return served.http.post("/v1/tokens", json={"name": name}).raise_for_status().json()["token"]


def list_table_paths(run_id):
    paths = [f"/v1/tables/{table}?run={run_id}" for table in TABLES]
    return [*paths, f"/v1/tables/trials?run={run_id}&role=reference&role=check"]


def list_paths(served):
    paths = ["/v1/assets", "/v1/scenes", "/v1/scenes/desk@1", "/v1/schedules", "/v1/tokens", "/v1/rigs/bench"]
    paths += ["/v1/studies/1", "/v1/studies/1/trials?format=json"]
    for run in reversed(served.lab.runs()):
        paths += [f"/v1/runs/{run.id}", f"/v1/runs/{run.id}/events", *list_table_paths(run.id)]
        if run.name == "capture":
            paths.append(f"/v1/tables/summaries?run={run.id}&by=level")
    return paths


def fetch_responses(served, paths):
    replies = {path: served.http.get(path) for path in paths}
    return {path: {"status": reply.status_code, "body": reply.json()} for path, reply in replies.items()}


def download_files(served, directory):
    """Save every frame's image and every asset, and return the ids of the frames whose image was deleted."""
    (directory / "frames").mkdir(parents=True)
    (directory / "assets").mkdir()
    deleted_frames = []
    frame_id = 1
    while (reply := served.http.get(f"/v1/frames/{frame_id}/image")).status_code != 404:
        if reply.status_code == 410:
            deleted_frames.append(frame_id)
        else:
            (directory / "frames" / str(frame_id)).write_bytes(reply.raise_for_status().content)
        frame_id += 1
    for asset in served.http.get("/v1/assets").json():
        (directory / "assets" / str(asset["id"])).write_bytes(served.lab.asset_bytes(asset["id"]))
    return deleted_frames


def run_cli(served, *arguments):
    result = served.cli(*arguments)
    assert result.returncode == 0, result.stdout + result.stderr


def build_sqlite_store(work_directory, inputs, environment, output_directory):
    """Write the data directory, its backup and the downloads, and return the record."""
    bench_directory = work_directory / "bench"
    options = {"environment": environment, "settings": SETTINGS, "photo": inputs / "scene.png", "speed": 10}
    record = {}
    with use_low_resolution_cameras(), serve_bench(bench_directory, **options) as served:
        build_runs.add_twin_runs(served, inputs)
    with serve_bench(bench_directory, **options) as served:
        record["participant_secret"] = add_study(served, build_runs.add_file_runs(served, inputs))
        build_runs.add_patch_runs(served, inputs)
        video_run = build_runs.add_video_run(served, inputs)
        record["before_rescore"] = fetch_responses(
            served, [f"/v1/runs/{video_run.id}", *list_table_paths(video_run.id)]
        )
        build_runs.cancel_rescore(served, video_run)

        served.finish({"name": "calibration", "kind": "calibration", "colors": "warm-white"})
        build_runs.add_scene(served)
        build_runs.add_manual_run(served)
        build_runs.add_interrupted_runs(served)
        served.lab.submit({"sweep": {}, "start_at": "23:59"}).cancel().delete()  # Its id must not be used again.

        schedule = {"cron": "0 3 29 2 *", "late_s": 60, "plan": build_runs.SCENE_SWEEP}
        served.http.post("/v1/schedules", json=schedule).raise_for_status()
        record["token"] = add_token(served, "notebooks")
        record["revoked_token"] = add_token(served, "former")
        served.http.delete("/v1/tokens/former").raise_for_status()

        record["responses"] = fetch_responses(served, list_paths(served))
        record["deleted_frames"] = download_files(served, output_directory / "downloads")
        run_cli(served, "backup", output_directory / "sqlite/backup")
    shutil.copytree(bench_directory / "data", output_directory / "sqlite/data")
    return record


def dump_postgres(url):
    """Return plain SQL that needs no `psql`, whose meta-commands start with a backslash."""
    command = [programs() / "pg_dump", "--no-owner", "--no-privileges", "--rows-per-insert=1000", url]
    dump = subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    return "".join(line for line in dump.splitlines(keepends=True) if not line.startswith("\\"))


def build_postgres_store(work_directory, environment, output_directory):
    """Restore the SQLite store's backup into Postgres, and write its data directory, dump and backup."""
    directory = work_directory / "postgres"
    with run_postgres() as postgres:
        url = postgres.new_database()
        with serve_no_devices(directory, SETTINGS | {"name": "bench"}, LABD_DATABASE=url, **environment) as served:
            served.stop()
            run_cli(served, "restore", output_directory / "sqlite/backup", "--config", served.settings)
            served.start()
            run_cli(served, "backup", output_directory / "postgres/backup")
        (output_directory / "postgres/dump.sql").write_text(dump_postgres(url), encoding="utf-8")
    shutil.copytree(directory / "data", output_directory / "postgres/data")


def main(work_directory, output_directory):
    inputs = work_directory / "inputs"
    write_inputs(inputs)
    environment = {"LABD_MODELS": inputs / "models", "LABD_CACHE": work_directory / "cache"}
    record = build_sqlite_store(work_directory, inputs, environment, output_directory)
    build_postgres_store(work_directory, environment, output_directory)
    (output_directory / "record.json").write_text(json.dumps(record, indent=1))
    shutil.copytree(inputs / "models", output_directory / "models")
    shutil.copy(inputs / "scene.png", output_directory)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
