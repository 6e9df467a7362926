"""Two daemons on one Postgres, with no bucket: `bench` has devices, and `desk` has none."""

import hashlib
import random

import pytest
from PIL import Image
from playwright.sync_api import expect

from labd.client.connection import UnreachableError
from labd.core.errors import InvalidError
from tests.lab import serve_bench, serve_no_devices, until
from tests.web.test_page import browse, look, sign_in

PLAN = {"rig": "bench", "sweep": {"level": [55, 70]}, "frames": 2, "cameras": "lifecam"}


@pytest.fixture(scope="module")
def pair(tmp_path_factory, postgres, shared_data, kept):
    folder = tmp_path_factory.mktemp("rigs")
    shared = {"LABD_DATABASE": postgres.new_database(), "LABD_CACHE": kept / "detectors"}
    with (
        serve_bench(folder / "bench", shared | {"LABD_MODELS": shared_data / "models"}, speed=20) as bench,
        serve_no_devices(folder / "desk", {"simulated": True, "speed": 20}, **shared) as desk,
    ):
        yield bench, desk


def stored(served):
    return {path.name for path in served.folder.glob("data/files/??/*")}


def test_a_plan_is_checked_against_the_rig_that_it_names(pair):
    bench, desk = pair
    assert desk.lab.dry_run(PLAN | {"rig": " Bench"}).frames == 4
    for served, plan, reason in (
        (desk, PLAN | {"cameras": "lifecom"}, 'rig "bench": .*did you mean "lifecam"'),
        (bench, PLAN | {"rig": "desk"}, 'rig "desk": this rig has no camera'),
        (desk, PLAN | {"rig": "bentch"}, 'rig: no daemon .* did you mean "bench"'),
    ):
        with pytest.raises(InvalidError, match=reason):
            served.lab.submit(plan)


def test_a_run_is_steered_seen_and_deleted_through_another_rigs_daemon(pair, tmp_path):
    bench, desk = pair
    plan = PLAN | {"manual": {"note": ["here"]}}
    run = desk.reach(desk.lab.submit(plan, key="once"), "waiting")
    assert (run.rig, bench.lab.submit(plan, key="once").id) == ("bench", run.id)
    run.pause()
    until(lambda: not desk.lab.rig("bench").run)
    desk.finish(desk.reach(run.resume(), "waiting").confirm())
    doomed = desk.reach(desk.lab.submit(PLAN | {"manual": {"note": ["there"]}}), "waiting").cancel()
    until(lambda: not bench.lab.rig().run)
    assert desk.http.put("/v1/rigs/bench/setup", json={"values": {}}).json()["setup_confirmed"]
    assert ([each.id for each in desk.lab.runs(rig="bench")][:2], desk.lab.runs(rig="desk")) == (
        [doomed.id, run.id],
        [],
    )

    frames = desk.lab.frames(run=run)
    assert [hashlib.sha256(desk.lab.image_bytes(frame)).hexdigest() for frame in frames.frame] == list(frames.sha256)
    assert desk.http.get("/v1/rigs/bench/cameras/lifecam/image").content.startswith(b"\xff\xd8")
    assert desk.cli("backup", tmp_path).returncode == 0
    assert {path.name for path in tmp_path.glob("files/??/*")} >= set(frames.sha256)

    # The copy that the desk now has must not hide that the original is gone.
    next(bench.folder.glob(f"data/files/??/{frames.sha256[0]}")).unlink()
    assert desk.http.post("/v1/verify").json()["missing"] == [frames.sha256[0]]
    run.delete()
    until(lambda: (stored(bench) | stored(desk)).isdisjoint(frames.sha256))


def test_an_upload_to_one_daemon_reaches_the_rig_that_reads_it(pair, tmp_path):
    _, desk = pair
    # Larger than one piece.
    Image.frombytes("RGB", (2000, 1500), random.Random(1).randbytes(9_000_000)).save(tmp_path / "a.bmp")
    run = desk.finish({"kind": "media", "rig": "bench", "files": tmp_path / "a.bmp"})
    assert desk.lab.frames(run=run)[["rig", "frame_width"]].values.tolist() == [["bench", 2000]]


def test_a_schedule_belongs_to_its_plans_rig(pair):
    _, desk = pair
    made = desk.http.post("/v1/schedules", json={"cron": "0 0 29 2 *", "plan": PLAN}).json()
    assert (made["rig"], desk.http.get("/v1/schedules").json()) == ("bench", [made])


def test_the_page_of_one_daemon_shows_and_runs_another_rig(pair):
    bench, desk = pair
    with browse(desk) as page:
        sign_in(page, desk)
        page.get_by_label("Rig").select_option("bench")
        page.get_by_role("button", name="warm-white").click()
        until(lambda: round(bench.bench.control.state().level) == 60)
        run = desk.lab.submit(PLAN | {"manual": {"note": ["on the page"]}})
        expect(page.locator(".prompt")).to_contain_text("needs a person at bench")
        look(page, "rigs")
        bench.kill()
        try:
            expect(page.get_by_text("The daemon of bench has been down since")).to_be_visible()
            look(page, "rigs-down")
            page.get_by_role("link", name="Runs").click()
            expect(page.get_by_role("row").filter(has_text="rig down")).to_contain_text("bench")
            look(page, "rigs-history")
            run.cancel()
        finally:
            bench.start()
    desk.http.put("/v1/rigs/bench/setup", json={"values": {}}).raise_for_status()


def test_a_killed_daemon_is_shown_as_down_and_what_needs_it_says_so_or_waits(pair, shared_data):
    """The last, since it leaves the bench's daemon stopped."""
    bench, desk = pair
    run, other = desk.finish(PLAN), desk.finish(PLAN)
    desk.finish(run.rescore("yolo11n"))  # Only the bench has the weights.
    frames = desk.lab.frames(run=other)
    bench.kill()
    until(lambda: [(rig.name, rig.up) for rig in desk.lab.rigs()] == [("desk", True), ("bench", False)])
    assert "The daemon of rig bench is down since" in desk.cli("status").stdout
    for act in (lambda: desk.lab.submit(PLAN), lambda: desk.lab.image_bytes(frames.frame[0])):
        with pytest.raises(UnreachableError, match='the daemon of the rig "bench" is down'):
            act()
    assert "4 frames" in other.report()
    found = desk.http.post("/v1/verify", params={"run": other.id}).json()
    assert (found["missing"], found["unchecked"]) == ([], {"bench": found["files"]})

    (desk.folder / "data/models").symlink_to(shared_data / "models")
    assert '"bench" is down' in desk.reach(other.rescore("yolo11n"), "stalled").message
    bench.start()
    assert desk.finish(other).progress.scorings_done == 4
    assert desk.http.delete("/v1/rigs/bench").status_code == 409
    bench.stop()
    until(lambda: desk.http.delete("/v1/rigs/bench").status_code == 204)
    assert [rig.name for rig in desk.lab.rigs()] == ["desk"]
