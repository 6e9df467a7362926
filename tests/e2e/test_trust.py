"""Faults of light and picture. `benchmarks.trust` is the long form."""

import pytest

from tests.audit import list_mixed_summaries, mislabelled
from tests.lab import serve_bench, until
from tests.rig.readings import misread

COLORS = ["warm-white", "saturated-red", "lime"]
PLAN = {"sweep": {"color": COLORS, "level": [45, 75]}, "repeats": 4, "frames": 2}


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    with serve_bench(tmp_path_factory.mktemp("calibrated"), speed=20) as served:
        served.made = served.cli_json("calibrate", *(part for color in COLORS for part in ("--color", color)))
        yield served


def struck(served, fault, **options):
    """A run, with a fault fired once it is under way."""
    run = served.lab.submit(PLAN)
    until(lambda: run.refresh().progress.steps_ok >= 2)
    served.bench.control.fire(fault, **options)
    return run


def reasons(served, run, status):
    return set(served.lab.trials(run=run, status=status, role=["measure", "check"]).reason.str.split(":").str[0])


def test_calibration_measures_the_lamp_the_room_and_a_natural_exposure(calibrated):
    made = calibrated.made["provenance"]["made_calibration"]
    assert made["room_lux"] == pytest.approx(0.4, abs=0.5)
    assert made["natural_exposures_us"]["lifecam"] == calibrated.bench.table["cameras"]["lifecam"]["exposure_us"]
    assert made["lux"]["warm-white"]["100"] > 61 > made["lux"]["saturated-red"]["100"]
    assert calibrated.lab.rig().calibration["version"] == made["version"]
    assert calibrated.lab.frames(kind="calibration").size > 0


def test_with_a_calibration_lux_is_mostly_hit_first_time_and_a_dry_run_knows_the_range(calibrated):
    plan = {"sweep": {"lux": [4, 6, 10, 15, 25, 35, 45, 50, 61]}, "frames": 1}
    before = len(calibrated.bench.truth().commands)
    run = calibrated.finish(plan)
    assert len(calibrated.bench.truth().commands) - before < 2 * 9 + 4  # A search takes about 40.
    assert run.provenance["calibration"] == 1
    assert mislabelled(calibrated, run) == []
    [line] = calibrated.lab.dry_run({"sweep": {"lux": [15, 61], "color": "saturated-red"}}).unreachable
    assert "61 lx is out of reach: in saturated-red" in line


@pytest.mark.parametrize(
    ("fault", "options", "named"),
    [
        ("ignored_command", {}, {"ignored command"}),
        ("wrong_color", {}, {"wrong colour", "wrong light", "ignored command"}),
        ("unpowered_bulb", {"seconds": 2}, {"unpowered bulb"}),
        ("exposure_lock_lost", {"variant": "reported"}, {"lost exposure lock"}),
        ("exposure_lock_lost", {"variant": "hidden"}, {"lost exposure lock", "light changed during capture"}),
        ("frozen_frames", {"seconds": 1.5}, {"frozen frames"}),
        ("damaged_frames", {"seconds": 1.5, "variant": "missing_data"}, {"damaged frames"}),
    ],
)
def test_a_fault_is_named_and_its_step_is_done_again(calibrated, fault, options, named):
    run = calibrated.finish(struck(calibrated, fault, **options))
    assert reasons(calibrated, run, "rejected") & named
    assert mislabelled(calibrated, run) == []


@pytest.mark.parametrize(("fault", "named"), [("room_light", "room light"), ("drift", "drift")])
def test_a_failed_check_supersedes_the_trials_since_the_last_and_stalls_until_the_light_is_back(
    calibrated, fault, named
):
    run = struck(calibrated, fault, seconds=60)
    until(lambda: (run.refresh().message or "").startswith(named))
    assert (run.state, run.progress.steps_ok) == ("stalled", 0)
    assert calibrated.http.get("/healthz").status_code == 503
    calibrated.bench.control.heal()
    calibrated.finish(run)
    assert reasons(calibrated, run, "superseded")
    assert mislabelled(calibrated, run) == []


def test_a_run_does_not_start_under_a_room_light_that_the_calibration_did_not_have(calibrated):
    calibrated.bench.control.fire("room_light", seconds=60)
    run = calibrated.reach(calibrated.lab.submit({"sweep": {}}), "stalled")
    assert "brighter than when calibrated" in run.message
    calibrated.bench.control.heal()
    assert mislabelled(calibrated, calibrated.finish(run)) == []


LASTING_CHANGE_PLAN = {"sweep": {"level": [50, 70]}, "repeats": 10, "frames": 1}


@pytest.fixture(scope="module")
def restarting_bench(tmp_path_factory):
    """It checks its reference often, so that a change finds checked trials, and restarts a set-up once."""
    settings = {"checks": {"every_steps": 3, "restarts": 1, "patience_s": 40}}
    with serve_bench(tmp_path_factory.mktemp("restarting"), settings=settings, speed=20) as served:
        yield served


def fire_in_segment(served, run, segment, fault, **options):
    """Fire `fault` once `segment` has more good trials than one reference check covers."""
    until(lambda: len(served.lab.trials(run=run, status="ok", segment=segment, columns=["trial"])) > 3)
    served.bench.control.fire(fault, **options)


@pytest.mark.parametrize(
    ("fault", "cause"), [("camera_nudged", "camera moved"), ("object_moved", "object moved"), ("drift", "drift")]
)
def test_after_a_lasting_change_the_setup_is_measured_again_in_one_segment(restarting_bench, fault, cause):
    served = restarting_bench
    run = served.lab.submit(LASTING_CHANGE_PLAN)
    fire_in_segment(served, run, 1, fault, seconds=600)
    served.finish(run)
    served.bench.control.heal()
    assert served.lab.trials(run=run, status="ok").segment.tolist() == [2] * 20
    assert list_mixed_summaries(served, run) == []
    assert cause in reasons(served, run, "superseded")
    assert f"the bench changed in set-up 1 ({cause}" in run.message


def test_past_the_limit_of_restarts_trials_are_kept_in_separate_segments(restarting_bench):
    served = restarting_bench
    run = served.lab.submit(LASTING_CHANGE_PLAN | {"repeats": 15})
    fire_in_segment(served, run, 1, "camera_nudged")
    fire_in_segment(served, run, 2, "camera_nudged")
    served.finish(run)
    assert set(served.lab.trials(run=run, status="ok").segment) == {2, 3}
    assert list_mixed_summaries(served, run) == []
    assert "in segments 2, 3, which no statistic pools" in run.message
    assert "Changes of the bench" in run.report()


def test_a_run_begun_with_the_room_light_on_is_redone_once_it_goes_off(tmp_path):
    with serve_bench(tmp_path, settings={"checks": {"every_steps": 2}}, speed=20) as served:
        served.bench.control.fire("room_light", seconds=600)
        run = served.lab.submit({"sweep": {"level": [50, 70]}, "repeats": 12, "frames": 1, "cameras": "lifecam"})
        until(lambda: run.refresh().progress.steps_ok >= 5)
        served.bench.control.heal()
        assert mislabelled(served, served.finish(run)) == []


def test_random_faults_mislabel_nothing(tmp_path):
    with serve_bench(tmp_path, settings={"checks": {"restarts": 0}}, speed=20, faults=0.2, seed=5) as served:
        run = served.finish(PLAN | {"repeats": 5})
        assert len(served.bench.truth().faults) >= 3
        assert list_mixed_summaries(served, run) == []
        assert mislabelled(served, run) == misread(served.bench, served.lab.frames(run=run)) == []


def test_under_a_lamp_set_by_hand_a_person_is_asked_about_a_sensor_that_does_not_follow(tmp_path):
    with serve_bench(tmp_path, drop=["lights"], speed=20) as served:
        control, run = served.bench.control, served.lab.submit({"sweep": {"level": [55, 75]}, "frames": 1})
        served.reach(run, "waiting")
        control.set_lamp(55)
        served.reach(run.confirm(), "waiting")
        control.fire("sensor_stuck", seconds=600)
        control.set_lamp(75)
        assert "the sensor does not" in served.reach(run.confirm(), "waiting").message
        control.heal()
        assert misread(served.bench, served.lab.frames(run=served.finish(run.confirm()))) == []


@pytest.fixture(scope="module", params=["dirigera", "zigbee2mqtt"])
def through_hub(request, tmp_path_factory):
    with serve_bench(tmp_path_factory.mktemp(request.param), speed=20, hub=request.param) as served:
        yield served


def test_through_another_hub_faults_of_the_bulb_and_the_hub_mislabel_nothing(through_hub):
    served, control = through_hub, through_hub.bench.control
    colors = ["warm-white", "dark-peach"]
    served.finish({"kind": "calibration", "colors": colors[:1]})
    plan = {"sweep": {"color": colors, "level": [45, 75]}, "repeats": 3, "frames": 2}
    runs = [served.lab.submit(plan)]

    def state():
        if runs[-1].refresh().finished_at:  # A fault needs a run to strike.
            runs.append(served.lab.submit(plan))
        return runs[-1].state

    def strike(fault):
        """Returns what has become of the commands so far."""
        sent = len(served.bench.truth().commands)
        until(lambda: state() == "running" and len(served.bench.truth().commands) > sent + 3)
        control.fire(fault, seconds=100)
        passes_by_itself = fault in ("ignored_command", "wrong_color")
        until(lambda: (state() == "stalled" and not passes_by_itself) or not control.state().faults)
        control.heal()
        return {command.outcome for command in served.bench.truth().commands}

    # A run can stall on what its cameras see before it has sent another command, so a fault may take a second go.
    for fault in ("ignored_command", "wrong_color", "unpowered_bulb"):
        assert any(fault.removesuffix("_bulb") in strike(fault) for _ in range(6))
    strike("gateway_reboot")
    strike("gateway_lockup")
    assert [line for run in runs for line in mislabelled(served, served.finish(run))] == []
    assert mislabelled(served, served.finish({"sweep": {"lux": [4, 10, 15]}, "frames": 1})) == []


def test_a_plan_that_a_hub_cannot_give_is_refused_with_every_reason(through_hub):
    plan = {"sweep": {"color": "presets", "level": [40, 62.5]}}
    reply = through_hub.http.post("/v1/runs?dry_run=true", json=plan)
    if through_hub.bench.table["lights"]["lamp"]["driver"] == "zigbee2mqtt":
        assert reply.json()["conditions"] == 40
        return
    refused = [line.split()[2] for line in reply.json()["detail"].splitlines()]
    assert refused == ["blue", "level", "saturated-pink", "saturated-purple", "saturated-red"]
    assert "use 62 or 63" in reply.text
    assert through_hub.lab.dry_run({"kind": "calibration"}).conditions == 16 * 8
    assert "only 100 levels" in " ".join(through_hub.lab.dry_run({"sweep": {"lux": 35}}).notes)
