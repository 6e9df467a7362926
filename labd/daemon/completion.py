"""Ends a run whose capture and scoring are over, with a message that says what it holds."""

from sqlalchemy import Connection, RowMapping

from labd.core.plans import ON_THE_RIG
from labd.core.runs import State
from labd.core.segments import describe_split, list_segment_starts
from labd.core.setups import UNCHANGED
from labd.store import events, runs, scenes, scorings, segments, trials

MAX_LISTED = 3


def finish_run(db: Connection, run_id: int) -> None:
    """Make the run `completed` or `incomplete`, unless it still has work to do."""
    run = runs.row(db, run_id, lock=True)
    if run_id not in scorings.ripe(db, run["rig"]):
        return
    if run["state"] == State.STALLED:
        runs.move(db, run_id, "recover")
    scorings.accept_provisional(db, run_id)
    shortfalls = scorings.shortfalls(db, [run_id]) + scenes.shortfalls(db, [run_id])
    if missing_steps := run["steps"] - run["steps_ok"]:
        shortfalls.insert(
            0, f"{missing_steps} steps have no good trial (the first: {trials.first_failure(db, run_id)})"
        )
    details = runs.row(db, run_id)  # With the plan and the provenance, which can be megabytes.
    counts = trials.count_by_status(db, run_id)
    other_counts = "".join(f", {count} {status}" for status, count in sorted(counts.items()) if status != "ok")
    sentences = [
        f"{run['steps_ok']} of {run['steps']} steps ok, {run['frames_ok']} frames{other_counts}",
        *shortfalls,
        *_describe_bench_changes(db, details),
        *_describe_unknown_classes(db, details),
        *details["provenance"].get("findings", [])[:MAX_LISTED],
        *events.messages(db, run_id, UNCHANGED)[:MAX_LISTED],
    ]
    runs.move(db, run_id, "fall short" if shortfalls else "complete", "; ".join(sentences))


def end_run_early(db: Connection, run_id: int, transition: str, message: str) -> None:
    """Cancel or fail the run. Trials after its last reference check can no longer get one, so they are withdrawn."""
    run = runs.row(db, run_id, lock=True)
    sentences = [message]
    is_capturing = run["kind"] in ON_THE_RIG and not run["captured"]
    if is_capturing and (count := trials.supersede_unchecked(db, run_id, trials.NO_CLOSING_CHECK)):
        sentences.append(f"the {count} trials after the last reference check are superseded")
    sentences += _describe_bench_changes(db, runs.row(db, run_id))
    runs.move(db, run_id, transition, "; ".join(sentences))


def _describe_bench_changes(db: Connection, run: RowMapping) -> list[str]:
    """Return a sentence for each of the latest lasting changes, and one if the good trials span several segments."""
    starts = list_segment_starts(run["provenance"])
    if not starts:
        return []
    sentences = [start.describe() for start in starts[-MAX_LISTED:]]
    if len(starts) > MAX_LISTED:
        sentences.insert(0, f"{len(starts) - MAX_LISTED} earlier changes of the bench are in the report")
    split = describe_split(run["id"], segments.list_segments_by_setup(db, run["id"]))
    return [*sentences, split] if split else sentences


def _describe_unknown_classes(db: Connection, run: RowMapping) -> list[str]:
    """Name the true classes that no detector knows. A plan with detectors was checked for them when it was accepted."""
    if run["plan"].get("detectors") or not run["truth"]:
        return []
    known = {label for identity in scorings.identities(db, run["id"]) for label in identity.labels}
    if not known:
        return []
    labels = {box.label for boxes in scenes.truth_of(db, [run["id"]]).values() for box in boxes}
    unknown = sorted(labels - known - set(run["truth"]["ignore"]))
    return (
        [f"no detector knows the classes {', '.join(unknown[:20])}, so their objects are in no table"]
        if unknown
        else []
    )
