"""A patch run: it trains a patch, keeps it with its noise control, and tests both on what training never saw."""

from functools import partial
from typing import Any

from labd.core.assets import Asset
from labd.core.classes import folded
from labd.core.conditions import Condition, Design
from labd.core.errors import ConflictError, InvalidError, nearest
from labd.core.plans.patch import BARE, NOISE, TRAINED, PatchPlan
from labd.core.scoring import Identity
from labd.daemon import truth
from labd.daemon.house import House
from labd.daemon.kinds import patch_tests, pictures
from labd.daemon.kinds.job import Job, Layout
from labd.daemon.kinds.patch_split import choose_split, restore_tests
from labd.daemon.kinds.patch_stock import Item, Stock, has_varied_views, stock_of, usable
from labd.daemon.kinds.rendering import render
from labd.patches.task import Brief, Example, Progress, reported
from labd.store import assets, scorings

SLICE_S = 5
TRAIN_S = 900
"""Long enough to load a large model and take a step with it."""
_SETTINGS = "method", "variation", "resolution_px", "smoothness", "printability", "decoys", "batch"


async def lay_out(house: House, plan: PatchPlan, seed: int, detectors: list[Identity]) -> Layout:
    detector = detectors[0]
    try:
        await house.executor.run("labd.worker.patches:prove", detector, house.folders, deadline_s=TRAIN_S)
    except InvalidError as error:
        raise InvalidError(f"detector: {error}") from None
    others = await _compared(house, plan)
    stock = await stock_of(house, plan, detector)
    _check_target(plan, stock, detector)
    if plan.truth:
        boxes = (box for item in (*stock.items, *stock.tests) for box in item.boxes or [])
        truth.check_label_classes(boxes, detectors, stock.ignore)

    split = await choose_split(house, plan, detector, stock, seed)
    cases = patch_tests.cases_of(plan, split.tests, not split.held_out, seed)
    every = [item.picture for item in (*stock.items, *stock.tests)]
    names = [BARE, NOISE, TRAINED, *others]
    return Layout(
        Design.once([Condition(case.values | {"patch": name}) for case in cases for name in names]),
        pinned={"detector": detector.model_dump(mode="json"), "cases": len(cases), "others": others, **split.dump()},
        holds={*(picture.sha256 for picture in every), *others.values()},
        ignore=stock.ignore,
        scene=stock.scene,
        virtual=any(picture.virtual for picture in every),
        notes=[*stock.notes, *split.notes],
        duration_s=plan.budget_s,
    )


async def carry_out(job: Job[PatchPlan]) -> None:
    house, plan, held = job.house, job.plan, set(job.pinned["held_out"])
    detector = Identity(**job.pinned["detector"])
    await job.tell("reading the images")
    stock = await stock_of(house, plan, detector)
    items = await usable(house, plan, detector, stock, patch_tests.shuffled(stock.items, job.seed))
    training = [item for item in items if item.group not in held]
    tests = restore_tests(plan, job.pinned, await usable(house, plan, detector, stock, stock.tests) or items)
    cases = patch_tests.cases_of(plan, tests, not held, job.seed) if tests else []
    if len(cases) != job.pinned["cases"] or not training:
        raise ConflictError("the objects in the images have changed since the plan was accepted; submit it again")

    name, virtual = f"{plan.method}-{job.run}.png", any(item.picture.virtual for item in items)
    if not (patch := (await job.made()).get(name)):
        progress = await _trained(job, _brief(job, detector, stock, training))
        about = _about(job, detector, progress) | {"virtual": virtual, "images": len(training)}
        patch = await job.keep(name, progress.patch or b"", about)
    await job.save_checkpoint(None)
    file = house.files.path(patch.sha256)
    noise = await house.executor.run("labd.worker.patches:noise", file, job.seed, deadline_s=TRAIN_S)
    control = await job.keep(f"noise-{job.run}.png", noise, {"control_of": patch.id, "seed": job.seed})

    await job.tell("testing the patch")
    prints = {BARE: "", NOISE: control.sha256, TRAINED: patch.sha256, **job.pinned["others"]}
    await render(job, patch_tests.wanted(job, cases, prints, [step.number for step, _ in await job.todo()]))
    if "score" not in (patch.about or {}):
        unseen = "places and light" if not held else "images" if has_varied_views(stock) else "lights"
        await _announce(job, patch, unseen, len(prints))
    await job.tell(None)


async def _compared(house: House, plan: PatchPlan) -> dict[str, str]:
    """The further patches' files, by their value of `patch`."""
    found: dict[str, str] = {}
    for entry in plan.compare:
        [picture] = await pictures.resolve(house, "compare", [entry])
        if picture.position is not None or abs(picture.width / picture.height - 1) > 0.05 or picture.width > 4096:
            raise InvalidError(f"compare: {picture.name} must be square, as the trained patch is, and at most 4096 px")
        if picture.name in {*found, BARE, TRAINED} or picture.name.lower().startswith(NOISE):
            raise InvalidError(f'compare: the tables would take "{picture.name}" for another patch; rename it')
        found[picture.name] = picture.sha256
    return found


def _check_target(plan: PatchPlan, stock: Stock, detector: Identity) -> None:
    if plan.target and stock.scene:
        truth.check_targets(stock.scene, {plan.target})
    elif plan.target and folded(plan.target) not in map(folded, known := reported(detector)):
        raise InvalidError(f'target: {detector.model} has no "{plan.target}": {nearest(plan.target, known)}')


def _brief(job: Job[PatchPlan], detector: Identity, stock: Stock, items: list[Item]) -> Brief:
    plan, examples = job.plan, []
    for item in items:
        boxes = [box for box in item.boxes or [] if plan.method == "global" or not box.crowd]
        picture = item.picture
        examples.append(Example(picture.source(job.house), picture.width, picture.height, boxes, item.setting))
    one_scene = not has_varied_views(stock) or not job.pinned["held_out"]
    own = {name: getattr(plan, name) for name in (*_SETTINGS, "side", "steps", "budget_s")}
    return Brief(detector, job.house.folders, examples=examples, one_scene=one_scene, seed=job.seed, **own)


async def _trained(job: Job[PatchPlan], brief: Brief) -> Progress:
    while True:
        checkpoint = await job.checkpoint()
        slice_s = SLICE_S if checkpoint else 0  # The first step shows at once how long the rest will take.
        progress: Progress = await job.house.executor.run(
            "labd.worker.patches:train", brief, checkpoint, slice_s, deadline_s=TRAIN_S
        )
        await job.save_checkpoint(progress.checkpoint)
        await job.record(training=progress.curve)
        if progress.patch:
            return progress
        loss, confidence = progress.curve["loss"][-1], progress.curve["confidence"][-1]
        await job.tell(
            f"training, {progress.done:.0%}: step {progress.steps}, loss {loss:.2f}, confidence {confidence:.2f}",
            progress.spent_s * (1 / progress.done - 1),
        )


def _about(job: Job[PatchPlan], detector: Identity, progress: Progress) -> dict[str, Any]:
    plan = job.plan
    return plan.model_dump(include={"target", *_SETTINGS}) | {
        "detector": detector.model_dump(mode="json", exclude={"labels"}),
        "trained_on": {"twin": plan.twin} if plan.twin else {"run": plan.run} if plan.run else "images",
        "size_percent": round(100 * plan.side, 6),
        "seed": job.seed,
        "steps": progress.steps,
        "training_s": round(progress.spent_s, 1),
        "runtime": progress.runtime,
    }


async def _announce(job: Job[PatchPlan], patch: Asset, unseen: str, patch_count: int) -> None:
    """Waits for the scoring lane, so that the patch's score is the tables' own."""
    from labd.analysis.patch_score import format_headline  # With pandas, which is slow to import.

    house = job.house
    while True:
        written = house.next_write()
        if all(each.run != job.run for each in await house.database.read(scorings.owed, house.name)):
            break
        await written(1)
    unscored = await house.database.read(scorings.shortfalls, [job.run])
    if unscored or await job.todo():
        return  # The run will end incomplete, and say why.
    score = await house.database.read(patch_tests.read_score, house, job.run, patch_count) | {"unseen": unseen}
    await job.record(score=score, findings=[format_headline(job.plan.method, score)])
    await house.database.write(partial(assets.describe, score=score), patch.id)
