"""Factors that a person sets."""

import re

import numpy as np
import pytest
from PIL import Image

from labd.core.errors import ConflictError
from tests.lab import serve_bench, until

LIGHT = {"sweep": {"level": [50, 70]}, "frames": 1, "cameras": "lifecam"}


@pytest.fixture
def served(shared_bench):
    """With nothing on it, and no run."""
    yield shared_bench
    for run in shared_bench.lab.runs():
        if not run.finished_at:
            shared_bench.lab.run(run.id).cancel()
    shared_bench.bench.control.place(None)
    until(lambda: not shared_bench.lab.rig().run)
    shared_bench.http.put("/v1/rigs/bench/setup", json={"values": {}}).raise_for_status()


def attend(served, run, act):
    """Does as the run asks until it ends. Returns what it asked."""
    asked = []
    while until(lambda: run.refresh().state == "waiting" or run.finished_at) and not run.finished_at:
        asked.append(run.message)
        act(run.message)
        run.confirm()
    assert run.state == "completed", run
    return asked


def placing(served):
    def act(words):
        patch = re.search(r"patch = ([\w-]+)", words.split("Set up")[-1])[1]
        served.bench.control.place(None if patch == "none" else patch)

    return act


def labels_and_truth(served, run):
    frames, logged = served.lab.frames(run=run), served.bench.truth().by_sha256()
    return {(frame.patch, logged[frame.sha256][0].placed) for frame in frames.itertuples()}


def test_a_person_is_asked_once_per_placement_and_the_rig_remembers_how_it_was_left(served):
    plan = LIGHT | {"manual": {"patch": ["none", "local-7cm"]}, "placements": 2}
    foretold = [prompt.instruction for prompt in served.lab.dry_run(plan).prompts]
    run = served.lab.submit(plan)
    assert attend(served, run, placing(served)) == foretold
    assert len(foretold) == 4
    assert labels_and_truth(served, run) == {("none", None), ("local-7cm", "local-7cm")}
    assert (
        served.lab.trials(run=run, status="ok").groupby(["patch", "placement"]).reference.nunique().tolist() == [1] * 4
    )

    assert "patch = local-7cm" in served.lab.dry_run(LIGHT).notes[-1]
    assert labels_and_truth(served, served.finish(LIGHT)) == {("local-7cm", "local-7cm")}

    again = served.lab.submit(LIGHT | {"manual": {"patch": ["none", "local-7cm"]}})
    assert len(attend(served, again, placing(served))) == 1


def test_a_set_up_that_was_changed_in_silence_is_not_taken_on_trust(served):
    attend(served, served.lab.submit(LIGHT | {"manual": {"patch": "p"}}), placing(served))
    served.bench.control.place("q")
    run = served.reach(served.lab.submit(LIGHT), "waiting")
    assert run.message.startswith("The cameras see a change (since run ")
    assert "still set up as: patch = p" in run.message
    assert labels_and_truth(served, served.finish(run.declare_setup(patch="q"))) == {("q", "q")}

    served.bench.control.place(None)
    run = served.reach(served.lab.submit(LIGHT), "waiting")
    assert "labd setup --bare" in served.cli("status").stdout
    assert served.cli("setup", "--bare").returncode == 0
    assert "patch" not in served.lab.trials(run=served.finish(run))


def test_a_dry_run_says_when_no_verdict_can_be_reached(served):
    plan = LIGHT | {"manual": {"patch": ["noise", "p"]}}
    assert "inconclusive" in " ".join(served.lab.dry_run(plan).notes)
    assert "inconclusive" not in " ".join(served.lab.dry_run(plan | {"placements": 2}).notes)


def test_a_run_whose_plan_names_the_setup_cannot_be_relabelled(served):
    run = served.reach(served.lab.submit(LIGHT | {"manual": {"patch": "p"}}), "waiting")
    with pytest.raises(ConflictError, match="has the rig"):
        run.declare_setup()


def test_one_small_noise_print_in_place_of_another_needs_no_second_confirmation(served, tmp_path):
    for seed, name in enumerate("pq"):
        pixels = np.random.default_rng(seed).integers(0, 256, (64, 64, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    names = iter("pq")
    run = served.lab.submit(LIGHT | {"manual": {"patch": ["p", "q"]}})
    prompts = attend(
        served, run, lambda _: served.bench.control.place(name := next(names), tmp_path / f"{name}.png", cm=4)
    )
    assert len(prompts) == 2


def test_a_camera_that_is_nudged_between_setups_starts_a_segment_and_redo_joins_them(served):
    def place_and_nudge(prompt):
        placing(served)(prompt)
        if "patch = p" in prompt:
            served.bench.control.fire("camera_nudged")

    run = served.lab.submit(LIGHT | {"manual": {"patch": ["none", "p"]}})
    attend(served, run, place_and_nudge)
    assert served.lab.trials(run=run, status="ok").groupby("patch").segment.max().to_dict() == {"none": 1, "p": 2}
    assert f"labd redo {run.id} --setup 1" in run.message
    attend(served, run.redo(1), placing(served))
    assert set(served.lab.trials(run=run, status="ok").segment) == {2}


def test_a_patch_that_was_confirmed_and_not_put_up_is_asked_for_again(served):
    run = served.lab.submit(LIGHT | {"manual": {"patch": ["p", "q"]}})
    cards = iter(["p", "p", "q"])
    asked = attend(served, run, lambda words: served.bench.control.place(next(cards)))
    assert asked[2].startswith("The cameras see no change. Set up: patch = q.")
    assert labels_and_truth(served, run) == {("p", "p"), ("q", "q")}
    assert "looks exactly" not in run.message


def test_a_wrong_placement_can_be_redone(served):
    run = served.lab.submit(LIGHT | {"manual": {"patch": ["p", "q"]}})
    asked = attend(served, run, lambda words: served.bench.control.place("q"))
    assert ["The cameras see no change" in words for words in asked] == [False, False, True]
    assert "set-up 2 (patch = q) looks exactly like the one before" in run.message
    assert served.cli("redo", run.id, input="n\n").returncode == 1
    assert "Withdraw the 2 good trials" in served.cli("redo", run.id, "--setup", 1, input="y\n").stdout
    assert len(attend(served, run, placing(served))) == 1
    assert labels_and_truth(served, run) == {("p", "p"), ("q", "q")}
    assert "looks exactly" not in run.message


def test_a_patch_that_falls_over_needs_a_person(served):
    run = served.reach(served.lab.submit(LIGHT | {"manual": {"patch": "p"}, "repeats": 500}), "waiting")
    served.bench.control.place("p")
    assert served.cli("confirm").returncode == 0
    until(lambda: run.refresh().progress.steps_ok)
    served.bench.control.place(None)
    placing(served)(served.reach(run, "waiting").message)
    assert run.message.startswith("The cameras see a change (object moved")
    before = run.confirm().progress.steps_ok
    until(lambda: run.refresh().progress.steps_ok > before + 26)  # Past a reference check, so that they are kept.
    assert [event.kind for event in run.cancel().events()].count("waiting") == 2
    assert labels_and_truth(served, run) == {("p", "p")}


def test_a_lamp_set_by_hand_is_checked_against_the_sensor(tmp_path):
    with serve_bench(tmp_path, drop=["lights"], speed=20) as served:
        levels = iter([40, 63, 83])  # The first try is too dim.
        run = served.lab.submit({"sweep": {"lux": [14.5, 34]}, "frames": 2, "cameras": "lifecam"})
        asked = attend(served, run, lambda words: served.bench.control.set_lamp(next(levels)))
        assert ["Turn the lamp up" in words for words in asked] == [False, True, False]
        logged = served.bench.truth().by_sha256()
        assert all(abs(logged[f.sha256][0].lux - f.lux) < 1.2 for f in served.lab.frames(run=run).itertuples())
