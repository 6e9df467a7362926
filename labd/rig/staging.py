"""Makes sure that the bench holds a block's set-up, asking a person only when the cameras cannot vouch for it."""

from sqlalchemy import Connection

from labd.core.factors import Values, describe
from labd.core.setups import UNCHANGED, Standing, build_prompt, is_bare, of_the_patch
from labd.rig.job import Job
from labd.rig.references import Baseline, References
from labd.rig.views import movement
from labd.store import events, rigs, runs, trials

ASKED_AGAIN = "asked_again"
INHERITS_SETUP = "inherits_setup"
"""The provenance key that is true if the plan names no set-up, so that the run is labelled as the bench was left."""


async def stage(job: Job, references: References, setup: int, placement: int, wanted: Values, planned: bool) -> bool:
    """`planned` says that the plan itself names a set-up. Returns whether a person was asked."""
    name = job.rig.settings.name
    standing = await job.database.read(rigs.standing, name)
    change = standing.change
    if not standing.doubtful:
        is_in_place, change = await _check_setup(job, references, standing, setup, wanted, planned)
        if is_in_place:
            await job.database.write(rigs.set_standing, name, Standing(values=wanted, run=job.run, setup=setup))
            return False
    declarable = await job.database.read(_is_declarable, job.run)
    prompt = build_prompt(wanted, standing, placement, change, declarable)
    await ask(job, references, setup, wanted, prompt, change=change, declarable=declarable)
    return True


async def _check_setup(
    job: Job, references: References, standing: Standing, setup: int, required: Values, planned: bool
) -> tuple[bool, str | None]:
    """Return whether the `required` set-up is in place, and the change that the cameras saw, if any."""
    if standing.run == job.run:
        return standing.setup == setup, None
    if not planned and is_bare(required) and is_bare(standing.values):
        return True, None
    if standing.values != required:
        return False, None
    if standing.run is None or standing.setup is None:
        return True, None
    reference = await job.database.read(trials.reference, standing.run, standing.setup)
    if reference and (change := await references.unlike(Baseline.from_json(reference["look"]))):
        await job.note("setup", f"the bench does not look as run {standing.run} left it: {change}")
        return False, f"since run {standing.run}, {change}"
    return reference is not None, None


def _is_declarable(db: Connection, run_id: int) -> bool:
    """Return whether the run takes its labels from the bench, and has no trial yet that other labels would falsify."""
    return bool(runs.row(db, run_id)["provenance"].get(INHERITS_SETUP)) and not trials.count_by_status(db, run_id)


async def ask(
    job: Job,
    references: References,
    setup: int,
    wanted: Values,
    words: str,
    doubt: str = "",
    change: str | None = None,
    declarable: bool = False,
) -> None:
    def prompt(db: Connection) -> None:
        if doubt:
            events.add(db, job.rig.settings.name, job.run, ASKED_AGAIN, doubt)
        why = "the set-up was touched before a check"
        trials.supersede_unchecked(db, job.run, why)
        trials.retire_references(db, job.run, setup, why)
        asked = Standing(values=wanted, run=job.run, setup=setup, declarable=declarable)
        rigs.doubt_standing(db, job.rig.settings.name, asked, change)
        runs.try_move(db, job.run, "ask", words)

    await job.rig.go(references.setpoint)  # A light to work by.
    await job.database.write(prompt)
    await job.until_confirmed()
    await job.rig.drop_silent_devices()
    await job.rig.open(references.setpoint.cameras)


def looks_untouched(earlier: Values, wanted: Values, then: Baseline, now: Baseline) -> bool:
    """Another patch was confirmed, and the picture is the same."""
    return of_the_patch(earlier) != of_the_patch(wanted) and movement(then.views, now.views) is None


async def query_untouched(job: Job, references: References, setup: int, wanted: Values) -> bool:
    """A second confirmation stands, since a change can be too small to see."""
    words = f"The cameras see no change. Set up: {describe(wanted)}. If it is there already, just confirm again."
    return await _query(job, references, setup, wanted, words, "looks exactly like the one before", "it was not put up")


async def query_sensor(job: Job, references: References, setup: int, wanted: Values) -> bool:
    """Under a lamp that is set by hand. A second confirmation stands, since it may be the scene that has changed."""
    words = "The cameras see the light change, and the sensor does not. Check that it is not on hold, and confirm."
    finding = "looks brighter or darker than the one before, at the same lux"
    return await _query(job, references, setup, wanted, words, finding, "the sensor was stuck")


async def _query(
    job: Job, references: References, setup: int, wanted: Values, words: str, finding: str, cause: str
) -> bool:
    """Asks once more, and returns True; or, if it has asked already, notes the doubt."""
    doubt = f"set-up {setup} ({describe(wanted)}) {finding}"
    if doubt in await job.database.read(events.messages, job.run, ASKED_AGAIN):
        await job.note(UNCHANGED, f"{doubt}. If {cause}: labd redo {job.run} --setup {setup}")
        return False
    await ask(job, references, setup, wanted, words, doubt)
    return True
