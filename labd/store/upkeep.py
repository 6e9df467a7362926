"""Freeing disk. These functions make their own transactions."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import batched

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.core.errors import ConflictError
from labd.core.runs import FINISHED
from labd.store import assets as asset_store
from labd.store import daemons, events, holds
from labd.store import runs as run_store
from labd.store.backup_leases import has_active_lease
from labd.store.database import Database
from labd.store.files import Files
from labd.store.schema import assets, discards, frames, requests, runs, scorings, trials
from labd.store.schema import holds as held_files

AT_ONCE = 500
DELETED_EVENT = "deleted"
NAMING = sa.select(frames.c.sha256).where(frames.c.kept), sa.select(assets.c.sha256), sa.select(held_files.c.sha256)
"""Every way in which the database names a stored file."""


def delete_run(database: Database, files: Files, run: int, by: str, only_frames: bool) -> None:
    """Delete the run or its images in one transaction, which also queues the files for deletion after a crash."""
    with database.writing() as db:
        stored = run_store.row(db, run, lock=True)
        if stored["state"] not in FINISHED:
            raise ConflictError(f"run {run} is {stored['state']}; cancel it first")
        kept_frames = sa.and_(frames.c.run_id == run, frames.c.kept)
        hashes = holds.release(db, run).union(db.scalars(sa.select(frames.c.sha256).where(kept_frames)))
        if only_frames:
            db.execute(requests.update().where(requests.c.run_id == run).values(halted="its images were deleted"))
            db.execute(frames.update().where(kept_frames).values(kept=False))
        else:
            db.execute(runs.delete().where(runs.c.id == run))
        _queue_discards(db, [files.rig, *_list_other_rigs(db, files)], hashes)
        events.add(db, stored["rig"], run, DELETED_EVENT, f"{'its images' if only_frames else 'the run'}, by {by}")
    # In batches, so that a sweep in progress never waits long for `files.guard`.
    for batch in batched(hashes, AT_ONCE):
        with files.guard:
            unlink_here(database, files, batch)


def require_images(db: Connection, run_id: int, action: str) -> None:
    """Lock the run, and raise `ConflictError` if `delete_run` has deleted its images."""
    run_store.row(db, run_id, lock=True)
    if events.messages(db, run_id, DELETED_EVENT):
        raise ConflictError(f"cannot {action} run {run_id}: its images have been deleted; submit its plan again")


def delete_asset(database: Database, files: Files, asset: int) -> None:
    with files.guard:
        with database.writing() as db:
            [found] = asset_store.get(db, [asset])
            if found.run and db.scalar(sa.select(runs.c.id).where(runs.c.id == found.run)):
                raise ConflictError(f"asset {asset} is a result of run {found.run}; delete that run first")
            unread = sa.select(runs.c.id, runs.c.plan).where(~runs.c.captured, runs.c.state.not_in(FINISHED))
            for run, plan in db.execute(unread):
                if f'"asset:{asset}"' in json.dumps(plan):
                    raise ConflictError(f"run {run} has yet to read asset {asset}")
            db.execute(assets.delete().where(assets.c.id == asset))
        unlink_unused(database, files, {found.sha256})


def thin(database: Database, files: Files, run: int, keep: int, after_frame: int) -> int:
    """Deletes all but `keep` images per camera of each trial that is wholly scored. Returns where to go on from."""
    own = sa.select(frames.c.id, frames.c.trial_id, frames.c.camera, frames.c.kept).join(trials).order_by(frames.c.id)
    own = own.where(frames.c.run_id == run, frames.c.id > after_frame, trials.c.role == "measure")
    made = sa.select(sa.func.count()).where(scorings.c.frame_id == frames.c.id, scorings.c.error.is_(None))
    with database.reading() as db:
        wanted = db.scalar(sa.select(sa.func.count()).where(requests.c.run_id == run, ~requests.c.withdrawn))
        # This runs after every commit, so it must not read a backlog, which may be most of a night.
        if waiting := db.execute(own.where(trials.c.status == "ok", made.scalar_subquery() < wanted).limit(1)).first():
            own = own.where(frames.c.id < waiting.id, frames.c.trial_id != waiting.trial_id)
        ready = db.execute(own).all()
    counts, doomed = Counter[tuple[int, str]](), []
    for row in ready:
        counts[row.trial_id, row.camera] += 1
        if row.kept and counts[row.trial_id, row.camera] > keep:
            doomed.append(row.id)
    for batch in batched(doomed, AT_ONCE):
        _drop_images(database, files, batch)
    return int(ready[-1].id) if ready else after_frame


def being_thinned(db: Connection, rig: str) -> list[tuple[int, int]]:
    """Runs under way that keep only some frames, and how many."""
    query = sa.select(runs.c.id, runs.c.keep_frames).where(runs.c.rig == rig, runs.c.keep_frames.is_not(None))
    return [(run, keep) for run, keep in db.execute(query.where(runs.c.state.not_in(FINISHED), runs.c.frames_ok > 0))]


def deleted_images(db: Connection, run: int) -> int:
    good = sa.and_(trials.c.status == "ok", trials.c.role == "measure")
    counted = sa.select(sa.func.count()).select_from(frames.join(trials))
    return int(db.execute(counted.where(frames.c.run_id == run, good, ~frames.c.kept)).scalar_one())


def in_use(db: Connection, hashes: Iterable[str]) -> set[str]:
    wanted = list(hashes)
    return set(db.scalars(sa.union(*(each.where(each.selected_columns.sha256.in_(wanted)) for each in NAMING))))


def _drop_images(database: Database, files: Files, ids: Sequence[int]) -> None:
    with files.guard:
        with database.writing() as db:
            dropped = frames.update().where(frames.c.id.in_(ids)).values(kept=False).returning(frames.c.sha256)
            hashes = set(db.scalars(dropped))
        unlink_unused(database, files, hashes)


def unlink_unused(database: Database, files: Files, hashes: set[str]) -> None:
    """Hold `files.guard` from before the change that let go of them. Other disks and the bucket follow later."""
    is_unlinked = unlink_here(database, files, hashes)
    with database.reading() as db:
        rigs = _list_other_rigs(db, files)
    if files.has_bucket or not is_unlinked:
        rigs.append(files.rig)
    if rigs and hashes:
        with database.writing() as db:
            _queue_discards(db, rigs, hashes)


def unlink_here(database: Database, files: Files, hashes: Iterable[str]) -> bool:
    """Delete those of `hashes` that no row names. Return False if a backup defers that. Hold `files.guard`."""
    with database.reading() as db:
        unused = [sha256 for batch in batched(hashes, AT_ONCE) for sha256 in set(batch) - in_use(db, batch)]
        is_deferred = has_active_lease(db)
    if is_deferred:
        files.fresh.remove(unused)  # They were recorded, so they must not be reported as orphans of a crash.
    else:
        files.unlink(unused)
    return not is_deferred


def _list_other_rigs(db: Connection, files: Files) -> list[str]:
    return [seen.rig for seen in daemons.others(db, files.rig)]


def _queue_discards(db: Connection, rigs: list[str], hashes: Collection[str]) -> None:
    if hashes:
        db.execute(
            discards.insert(), [{"rig": rig, "hashes": batch} for rig in rigs for batch in batched(hashes, AT_ONCE)]
        )
