"""Splits a patch plan's images into those for training and those for the test."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import batched
from typing import Any

import numpy as np

from labd.analysis.matching import THRESHOLD, Found, Truth, match
from labd.core.errors import InvalidError
from labd.core.plans.patch import PatchPlan
from labd.core.scoring import Identity, Recipe, Source
from labd.core.truth import TrueBox
from labd.daemon.house import House
from labd.daemon.kinds import pictures
from labd.daemon.kinds.patch_stock import Item, Stock, has_varied_views, usable
from labd.daemon.kinds.patch_tests import shuffled
from labd.patches import places
from labd.patches.near_duplicates import ImageSummary

MAX_EXAMINED_IMAGES = 300
MAX_HELD_OUT_CLUSTERS = 200
DETECTION_BATCH_SIZE = 8
Clusters = dict[str, int]
"""A number for each `Item.group`, which groups of near-duplicates share."""


@dataclass(frozen=True)
class TestImage:
    """Identifies a test item in a run's provenance."""

    group: str
    name: str
    undetected: list[int]
    """The indices of the item's boxes that the detector misses with no patch."""


@dataclass(frozen=True)
class Split:
    held_out: list[str]
    """The groups that are not trained on. With none, the one test image is a training image too."""
    tests: list[Item]
    test_images: list[TestImage]
    notes: list[str]

    def dump(self) -> dict[str, Any]:
        """Return the entries for `Layout.pinned`."""
        return {"held_out": self.held_out, "test_images": list(map(asdict, self.test_images))}


@dataclass(frozen=True)
class _Screening:
    """The result of running the detector on bare images."""

    detected: list[tuple[Item, TestImage]]
    """One item of each cluster in which a target is detected."""
    rejected_names: list[str]


async def choose_split(house: House, plan: PatchPlan, detector: Identity, stock: Stock, seed: int) -> Split:
    """Return the split, or raise `InvalidError` if the detector misses every bare target on either side of it."""
    clusters = await _cluster_items(house, stock, seed)
    test_clusters = {clusters[item.group] for item in stock.tests}
    candidates = [item for item in shuffled(stock.items, seed) if clusters[item.group] not in test_clusters]
    if not candidates:
        raise InvalidError(
            "images: every one of them is among test_images, or a near-duplicate of one; train on others"
        )
    notes = []
    if excluded_count := len(stock.items) - len(candidates):
        notes.append(
            f"{excluded_count} of the images are test images or near-duplicates of one, and are not trained on."
        )

    sample = order_candidates(candidates, clusters, plan.test_percent)[:MAX_EXAMINED_IMAGES]
    examined = await _require_usable(house, plan, detector, stock, sample, "images")
    if stock.tests:
        provided = await _require_usable(house, plan, detector, stock, stock.tests, "test_images")
        screening = await _screen(house, plan, detector, provided, clusters, len(provided), "test_images")
        await _screen(house, plan, detector, examined, clusters, 1, "images")
        selected = screening.detected
    else:
        usable_fraction = _count_clusters(examined, clusters) / _count_clusters(sample, clusters)
        usable_count = usable_fraction * _count_clusters(candidates, clusters)
        test_count = min(math.ceil(plan.test_percent / 100 * usable_count - 1e-9), MAX_HELD_OUT_CLUSTERS)
        # One more cluster with a detected target is left for training.
        screening = await _screen(house, plan, detector, examined, clusters, test_count + 1, "images")
        test_clusters = {clusters[item.group] for item, _ in screening.detected[:-1]}
        selected = screening.detected[:-1] or screening.detected

    test_images = [test_image for _, test_image in selected]
    tests = [_exclude_undetected(plan, item, test_image) for item, test_image in selected]
    if duplicate_count := len(clusters) - len(set(clusters.values())):
        notes.append(
            f"{duplicate_count} of the images are near-duplicates of others. Each set of them is on one side of the "
            "split, and is at most one test case."
        )
    if screening.rejected_names:
        notes.append(
            f"{len(screening.rejected_names)} of the images are not tested on, since {detector.model} detects no "
            f'target in them even with no patch; the first is "{screening.rejected_names[0]}".'
        )
    if plan.method == "local" and (undetected_count := sum(len(image.undetected) for image in test_images)):
        notes.append(f"{undetected_count} targets in the test images are missed with no patch, and count neither way.")
    if not test_clusters:
        notes.append(
            "There is one distinct picture with a detected target, so the patch is tested on that, at other places "
            "and under other light."
        )
    held_out = sorted(group for group, cluster in clusters.items() if cluster in test_clusters)
    return Split(held_out, tests, test_images, notes)


def restore_tests(plan: PatchPlan, pinned: dict[str, Any], items: Sequence[Item]) -> list[Item]:
    """Return those of `items` that were chosen for the test when the plan was accepted."""
    if "test_images" not in pinned:  # labd 0.1.0 pinned only the groups, and tests the last item of each.
        held_out = set(pinned["held_out"])
        return list({item.group: item for item in items if item.group in held_out or not held_out}.values())
    items_by_key = {(item.group, item.picture.name): item for item in items}
    test_images = [TestImage(**fields) for fields in pinned["test_images"]]
    return [
        _exclude_undetected(plan, items_by_key[image.group, image.name], image)
        for image in test_images
        if (image.group, image.name) in items_by_key
    ]


def order_candidates(items: Sequence[Item], clusters: Clusters, test_percent: float) -> list[Item]:
    """Return one item of each cluster before any second one. Clusters larger than the test's share come last."""
    sizes = Counter(clusters[item.group] for item in items)
    max_size = max(test_percent / 100 * len(items), 1)
    seen_counts = Counter[int]()
    sort_keys = []
    for index, item in enumerate(items):
        cluster = clusters[item.group]
        sort_keys.append((seen_counts[cluster], sizes[cluster] > max_size, index))
        seen_counts[cluster] += 1
    return [items[index] for *_, index in sorted(sort_keys)]


def find_undetected(boxes: Sequence[TrueBox], detections: Sequence[TrueBox]) -> list[int]:
    """Return the indices of the `boxes` that the tables would count as missed. `detections` has the surest first."""
    codes = {label: code for code, label in enumerate({box.label for box in (*boxes, *detections)})}
    found = Found(
        np.zeros(len(detections), int),
        np.array([codes[box.label] for box in detections], int),
        np.ones(len(detections)),
        places.as_rows(detections),
    )
    truth = Truth(
        np.zeros(len(boxes), int),
        np.array([codes[box.label] for box in boxes], int),
        places.as_rows(boxes),
        np.array([box.crowd for box in boxes], bool),
    )
    return np.flatnonzero(match(found, truth, 1).confidence == 0).tolist()


async def _cluster_items(house: House, stock: Stock, seed: int) -> Clusters:
    items = shuffled([*stock.items, *stock.tests], seed)
    rig_groups = {item.group for item in items if item.picture.camera or item.setting is not None}
    if all(item.group in rig_groups for item in items):
        return {item.group: index for index, item in enumerate(items)}
    summaries = []
    for batch in batched(items, pictures.AT_ONCE):
        sources = [item.picture.source(house) for item in batch]
        results = await house.executor.run(
            "labd.worker.patches:summarize_images", sources, deadline_s=pictures.MEASURE_S
        )
        for item, (thumbnail, mean_color) in zip(batch, results, strict=True):
            summaries.append(ImageSummary(thumbnail, mean_color, item.group, item.group in rig_groups))
    cluster_numbers = await house.executor.run(
        "labd.patches.near_duplicates:cluster_images",
        summaries,
        not has_varied_views(stock),
        deadline_s=pictures.MEASURE_S,
    )
    return {item.group: number for item, number in zip(items, cluster_numbers, strict=True)}


async def _require_usable(
    house: House, plan: PatchPlan, detector: Identity, stock: Stock, items: Sequence[Item], field: str
) -> list[Item]:
    if usable_items := await usable(house, plan, detector, stock, items):
        return usable_items
    none = f"none (of the first {len(items)})" if len(items) == MAX_EXAMINED_IMAGES else "none"
    if plan.method == "local":
        raise InvalidError(
            f"{field}: {none} has a {plan.target} that is large enough; add some that do, or lower min_height_percent"
        )
    raise InvalidError(
        f"{field}: {none} has both an object and room beside its objects for the patch; add some, or lower size_percent"
    )


async def _screen(
    house: House, plan: PatchPlan, detector: Identity, items: Sequence[Item], clusters: Clusters, limit: int, field: str
) -> _Screening:
    """Run the detector on the bare `items`, in order, until it has detected a target in `limit` clusters."""
    detected: dict[int, tuple[Item, TestImage]] = {}
    rejected_names = []
    for batch in batched((item for item in items if clusters[item.group] not in detected), DETECTION_BATCH_SIZE):
        results = await pictures.detected(house, detector, [_get_bare_source(house, item) for item in batch])
        for item, detections in zip(batch, results, strict=True):
            boxes = item.boxes or []
            undetected = find_undetected(boxes, detections)
            if len(undetected) == sum(not box.crowd for box in boxes):
                rejected_names.append(item.picture.name if item.setting is None else item.group)
            else:
                detected.setdefault(clusters[item.group], (item, TestImage(item.group, item.picture.name, undetected)))
            if len(detected) == limit:
                return _Screening(list(detected.values()), rejected_names)
    if not detected:
        subject = f'the target "{plan.target}"' if plan.target else "an object"
        raise InvalidError(
            f"{'run' if plan.run and field == 'images' else 'twin' if plan.twin else field}: even with no patch, "
            f"{detector.model} detects {subject} in none of the {len(items)} images examined (confidence "
            f"{THRESHOLD} or more, at an IoU of 0.5), so a patch has nothing to hide; check the true boxes and the "
            "light, or use another detector or input_size"
        )
    return _Screening(list(detected.values()), rejected_names)


def _get_bare_source(house: House, item: Item) -> Source:
    if item.setting is None:
        return item.picture.source(house)
    return item.picture.source(house, Recipe("twin/1", {"setting": item.setting, "seed": 0}))


def _exclude_undetected(plan: PatchPlan, item: Item, test_image: TestImage) -> Item:
    """Turn a local patch's undetected targets into crowds. A global patch's stay, since mAP counts every object."""
    if plan.method != "local":
        return item
    boxes = [
        replace(box, crowd=True) if index in test_image.undetected else box
        for index, box in enumerate(item.boxes or [])
    ]
    return replace(item, boxes=boxes)


def _count_clusters(items: Sequence[Item], clusters: Clusters) -> int:
    return len({clusters[item.group] for item in items})
