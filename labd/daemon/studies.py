"""The experimenter's side of an observer study: making it, inviting people, and its results."""

import asyncio
import hashlib
import secrets
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from sqlalchemy import Connection

from labd.core.errors import ConflictError, GoneError, InvalidError, NotFoundError, TooLargeError
from labd.core.scoring import Source
from labd.core.studies import MAX_PARTICIPANTS, MAX_TRIALS, Analysis, Criteria, Stimulus, StudyDetail, StudyPlan
from labd.daemon.house import House
from labd.observers import geometry, order, responses
from labd.store import assets, erasure, events, runs, studies, trials, upkeep
from labd.store.database import to_the_end

if TYPE_CHECKING:
    from labd.observers.candidates import Draw

PICTURES_AT_ONCE = 4
WORK_S = 600
ERASURE_TIMEOUT_S = 60
MAX_PICTURE_PX = 3840 * 2160


async def create(house: House, plan: StudyPlan, by: str) -> StudyDetail:
    """Its pictures are rendered now, so that no trial waits for a worker, and the run can be deleted."""
    seeded = plan if plan.seed is not None else plan.model_copy(update={"seed": secrets.randbelow(2**31)})
    fields, stimuli, sources = await house.database.read(_design, house, seeded)
    with tempfile.TemporaryDirectory(dir=house.files.incoming) as scratch:
        written = []
        for start in range(0, len(sources), PICTURES_AT_ONCE):
            batch = sources[start : start + PICTURES_AT_ONCE]
            pngs = await house.executor.run("labd.worker.studies:pictures", batch, deadline_s=WORK_S)
            if house.files.free_bytes() - sum(map(len, pngs)) < house.settings.min_free_gb * 1e9:
                raise TooLargeError("the study's pictures do not fit on the daemon's disk above min_free_gb")
            for index, png in enumerate(pngs, start):
                await asyncio.to_thread((path := Path(scratch) / str(index)).write_bytes, png)
                written.append((path, hashlib.sha256(png).hexdigest()))
        study = await to_the_end(partial(_keep, house, fields | {"created_by": by}, stimuli, written))
    return await house.database.read(detail, study)


def _design(db: Connection, house: House, plan: StudyPlan) -> tuple[dict[str, Any], list[Stimulus], list[Source]]:
    from labd.observers.candidates import draw  # With pandas, which is slow to import.

    try:
        run = runs.get(db, plan.run)
    except NotFoundError as error:
        raise InvalidError(f"run: {error}") from None
    if run.kind == "photosim" and "label" not in plan.model_fields_set:
        plan = plan.model_copy(update={"label": run.plan["figure"]["label"]})
    drawn = draw(db, house.settings.timezone, run, plan)
    frames = [trials.frame(db, each.stimulus) for each in drawn.stimuli]
    if gone := [frame["id"] for frame in frames if not frame["kept"]]:
        raise GoneError(f"run {run.id} no longer has the image of frame {gone[0]}, or of {len(gone) - 1} more drawn")
    width, height = _checked_size(plan, drawn)
    cm_per_px = geometry.pixel_size_cm(plan.screen, plan.picture_deg, width, height)
    picture_deg = plan.picture_deg or geometry.width_deg(width, cm_per_px, plan.screen.distance_cm)
    settled = plan.model_dump() | {"detector": drawn.detector, "picture_deg": picture_deg}
    copied = {"rig", "name", "kind", "state", "plan", "provenance"}
    origin = run.model_dump(mode="json", include=copied, exclude={"plan": {"files"}})
    fields = {"run": run.id, "simulated": run.simulated, "plan": settled, "provenance": origin, "cm_per_px": cm_per_px}
    return fields, drawn.stimuli, [house.files.source(frame) for frame in frames]


def _checked_size(plan: StudyPlan, drawn: Draw) -> tuple[int, int]:
    """The widest picture's width, and the tallest one's height."""
    count = sum(not each.practice for each in drawn.stimuli)
    if count < 2:
        raise InvalidError(
            'this draws one stimulus, which would be no search the second time; ask for more "locations"'
        )
    if plan.blocks > count * plan.repeats:
        raise InvalidError(f"blocks: {count * plan.repeats} trials cannot fill {plan.blocks} blocks; ask for fewer")
    largest = max(drawn.stimuli, key=lambda each: each.width * each.height)
    if largest.width * largest.height > MAX_PICTURE_PX:
        raise TooLargeError(
            f"frame {largest.stimulus} has more pixels than the 3840 × 2160 that a study may show; "
            'make the run again with "resize: 1000"'
        )
    return max(each.width for each in drawn.stimuli), max(each.height for each in drawn.stimuli)


def _keep(house: House, fields: dict[str, Any], stimuli: list[Stimulus], written: list[tuple[Path, str]]) -> int:
    sizes = [path.stat().st_size for path, _ in written]
    with house.files.guard:
        house.files.adopt(written)
        with house.database.writing() as db:
            study = studies.create(db, **fields)
            for each, (_, sha256), size in zip(stimuli, written, sizes, strict=True):
                name = f"study-{study}-stimulus-{each.stimulus}.png"
                each.asset = assets.add(db, name, sha256, size, about={"virtual": fields["simulated"]}).id
            studies.add_stimuli(db, study, stimuli)
            return study


def detail(db: Connection, study: int) -> StudyDetail:
    found, gone = studies.get(db, study), pictures_gone(db, study)
    return StudyDetail(**dict(found), stimuli=studies.stimuli(db, study), pictures_gone=gone)


def pictures_gone(db: Connection, study: int) -> list[int]:
    return [stimulus for stimulus, sha256 in studies.pictures(db, study).items() if not sha256]


def need_pictures(db: Connection, study: int) -> None:
    if gone := pictures_gone(db, study):
        raise GoneError(
            f"pictures of study {study} were deleted ({len(gone)} of them), so it cannot go on; "
            "its responses can still be analysed"
        )


def delete(house: House, study: int, by: str) -> None:
    with house.files.guard:
        with house.database.writing() as db:
            hashes = studies.delete(db, study)
            events.add(db, house.name, None, "deleted", f"study {study}, by {by}")
        upkeep.unlink_unused(house.database, house.files, hashes)
    _finish_erasure(house)


def withdraw_participant(house: House, study: int, code: str) -> None:
    with house.database.writing() as connection:
        studies.withdraw(connection, study, code)
    _finish_erasure(house)


def _finish_erasure(house: House) -> None:
    if not erasure.truncate_log(house.database, ERASURE_TIMEOUT_S):
        raise ConflictError(
            f"the responses are deleted, but their bytes remain in {house.database.sqlite_file}, because another "
            f"transaction was open for {ERASURE_TIMEOUT_S} s; restart the daemon to erase them"
        )


def invite(db: Connection, study: int) -> tuple[str, str]:
    """A new participant's code, and the secret of their link."""
    found, stimuli = studies.get(db, study, lock=True), studies.stimuli(db, study)
    need_pictures(db, study)
    measured, practice = ([each.stimulus for each in stimuli if each.practice is kind] for kind in (False, True))
    most = min(MAX_PARTICIPANTS, MAX_TRIALS // (len(measured) * found.plan.repeats + len(practice)))
    if len(found.participants) >= most:
        raise TooLargeError(f"study {study} has the {most} participants that a study of its size may have")
    participant, code = studies.add_participant(db, study)
    planned = order.trials_of(measured, practice, found.plan.repeats, found.plan.blocks, f"{found.plan.seed} {code}")
    studies.add_trials(db, participant, planned)
    return code, studies.new_link(db, participant)


def relink(db: Connection, study: int, code: str) -> tuple[str, str]:
    return code.upper(), studies.new_link(db, studies.coded(db, study, code))


def table(db: Connection, house: House, study: int) -> pa.Table:
    started = studies.started_trials(db, study)
    return responses.table(studies.get(db, study), studies.stimuli(db, study), started, house.settings.timezone)


async def analysis(house: House, study: int, criteria: Criteria) -> Analysis:
    def gather(db: Connection) -> tuple[pa.Table, Criteria, str]:
        return table(db, house, study), criteria, studies.get(db, study).title

    gathered = await house.database.read(gather)
    found: Analysis = await house.executor.run("labd.worker.studies:analysis", *gathered, deadline_s=WORK_S)
    return found


async def report(house: House, study: int, criteria: Criteria) -> str:
    def gather(db: Connection) -> tuple[pa.Table, Criteria, StudyDetail, dict[int, Path]]:
        files = {each: house.files.path(own) for each, own in studies.pictures(db, study).items() if own}
        return table(db, house, study), criteria, detail(db, study), files

    gathered = await house.database.read(gather)
    page: str = await house.executor.run("labd.worker.studies:html", *gathered, deadline_s=WORK_S, files_optional=True)
    return page
