"""What a photosim run says. As in the camouflage paper, "probability" is the mean confidence, with a miss as 0."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from labd.core.errors import ConflictError, InvalidError
from labd.core.factors import show
from labd.core.photosim import OUTFIT, PLACE
from labd.core.runs import RunDetail

PROBABILITY = 0.8
_SPREAD: dict[str, Any] = {"places": "size", "mean": "mean", "std": "std"}


@dataclass(frozen=True, repr=False)
class Assessment:
    """A series is one detector, background, light and outfit. Each table begins with those columns."""

    run: RunDetail
    objects: pd.DataFrame
    lights: list[str]
    """The factors that the backgrounds brought with them."""
    threshold: float
    iou_threshold: float
    fetch: Callable[[int], bytes]

    @classmethod
    def of(
        cls, read: Callable[..., pd.DataFrame], fetch: Callable[[int], bytes], run: RunDetail, only: dict[str, Any]
    ) -> Self:
        """`read` takes a table's name and filters, and `fetch` an asset's id. `only` filters the objects."""
        if run.kind != "photosim":
            raise ConflictError(f"run {run.id} is a {run.kind} run; camouflage is assessed from a photosim run")
        if (objects := read("objects", **only)).empty:
            raise ConflictError(f"run {run.id} has no scored place" + " that matches these filters" * bool(only))
        views = (view for each in run.provenance["pinned"]["backgrounds"] for view in each["views"])
        lights = sorted({name for view in views for name in view["light"]})
        read_at = read("summaries", trial=int(objects.trial.iloc[0])).iloc[0]
        objects = objects.assign(colors_from=objects.get("colors_from", pd.Series(index=objects.index, dtype="str")))
        return cls(run, objects, lights, read_at.threshold, read_at.iou_threshold, fetch)

    def __repr__(self) -> str:
        return f"<camouflage of run {self.run.id}, simulated: {len(self.objects)} rows, threshold {self.threshold:g}>"

    @property
    def keys(self) -> list[str]:
        return ["detector", "background", *self.lights, *OUTFIT]

    def pooled(self) -> Self:
        """With all of a background's lights in one series."""
        return replace(self, lights=[])

    def series(self) -> list[Self]:
        return [replace(self, objects=own) for _, own in _grouped(self.objects, self.keys)]

    def heights(self) -> pd.DataFrame:
        """For each height: the mean and the standard deviation across the places, and the share that were hits."""
        grouped = _grouped(self.objects.assign(hit=self.objects.confidence > 0), [*self.keys, "height"])
        return self._marked(grouped.confidence.agg(**_SPREAD).assign(detection_rate=grouped.hit.mean()).reset_index())

    def reach(self, probability: float = PROBABILITY) -> pd.DataFrame:
        """The height at which the mean first reaches `probability`, and whether it `stays` there."""
        if not 0 < probability <= 1:
            raise InvalidError(f"probability: {probability:g} is not between 0 and 1; write 0.8 for 80 %")
        found = [
            dict(zip(self.keys, key, strict=True), probability=probability)
            | crossing(own.height, own["mean"], probability)
            for key, own in _grouped(self.heights(), self.keys)
        ]
        return self._marked(pd.DataFrame(found).astype({name: self.objects[name].dtype for name in self.keys}))

    def ranking(self) -> pd.DataFrame:
        """Over the heights that all backgrounds have, best hidden first. `overall` weighs each background alike."""
        ends = self.objects.groupby("background").height.agg(["min", "max"])
        low, high = ends["min"].max(), ends["max"].min()
        shared = self.objects[self.objects.height.between(low, high)]
        if shared.background.nunique() < len(ends):
            spans = ", ".join(f"{name} {own['min']:g} to {own['max']:g} px" for name, own in ends.iterrows())
            raise ConflictError(f"the backgrounds have no heights in common ({spans}); rank one background at a time")
        table = _grouped(shared, self.keys).confidence.agg(**_SPREAD).reset_index()
        scene, outfit = ["detector", "background", *self.lights], ["detector", *OUTFIT]
        table["rank"] = _grouped(table, scene)["mean"].rank(method="min").astype(int)
        each = _grouped(table, [*outfit, "background"])["mean"].mean().reset_index()
        overall = _grouped(each, outfit)["mean"].mean().rename("overall").reset_index()
        overall["overall_rank"] = overall.groupby("detector").overall.rank(method="min").astype(int)
        table = table.merge(overall, on=outfit).assign(
            matching=(table.colors_from == table.background).astype("boolean").mask(table.colors_from.isna()),
            height_from=low,
            height_to=high,
        )
        return self._marked(table.sort_values([*scene, "rank"], kind="stable", ignore_index=True))

    def hiding_places(self, count: int = 3) -> pd.DataFrame:
        """The `count` places with the lowest confidence at each height, since the farthest row would always win.

        `tied` is the number of that height's places with the same confidence.
        """
        if count < 1:
            raise InvalidError("count: ask for at least one place")
        row = [*self.keys, "height"]
        table = self.objects[[*self.keys, *PLACE, "frame", "confidence"]].sort_values([*row, "confidence", "x"])
        confidence = _grouped(table, row).confidence
        table = table.assign(
            rank=confidence.rank(method="min").astype(int),
            tied=_grouped(table, [*row, "confidence"]).confidence.transform("size"),
            places=confidence.transform("size"),
            height_mean=confidence.transform("mean"),
        )
        return self._marked(_grouped(table, row).head(count).reset_index(drop=True))

    def heat_map(self) -> NDArray[np.float32]:
        """For each pixel of the background: the mean confidence of the figures whose body covers it, or NaN."""
        for name in self.keys:
            if self.objects[name].nunique(dropna=False) > 1:
                choices = ", ".join(map(show, self.objects[name].dropna().unique()[:12]))
                raise InvalidError(f"a heat map shows one series, and {name} varies; choose among {choices}")
        name, backgrounds = self.objects.background.iloc[0], self.run.provenance["pinned"]["backgrounds"]
        [picture] = [own["views"][0]["picture"] for own in backgrounds if own["name"] == name]
        with PngImageFile(io.BytesIO(self.fetch(self.run.provenance["pictures"]["figures"][0]))) as figure:
            return heat(self.objects, figure.getchannel("A"), (picture["height"], picture["width"]))

    def _marked(self, table: pd.DataFrame) -> pd.DataFrame:
        read_at = {"threshold": self.threshold, "iou_threshold": self.iou_threshold}
        return table.assign(run=self.run.id, simulated=self.run.simulated, **read_at)


def crossing(heights: pd.Series[float], means: pd.Series[float], level: float) -> dict[str, Any]:
    """Heights come in order. Between two of them the mean is taken to be linear."""
    sizes, values = heights.to_numpy(), means.to_numpy()
    if not (above := values >= level).any():
        return {"height": np.nan, "reached": "never", "stays": False}
    first = int(above.argmax())
    pair = slice(max(first - 1, 0), first + 1)
    return {
        "height": float(np.interp(level, values[pair], sizes[pair])),
        "reached": "between rows" if first else "at the smallest",
        "stays": bool(above[first:].all()),
    }


def heat(objects: pd.DataFrame, silhouette: Image.Image, shape: tuple[int, int]) -> NDArray[np.float32]:
    """A body covers the pixels of which it hides at least half."""
    total, count = np.zeros(shape), np.zeros(shape, np.int32)
    bodies: dict[tuple[int, int], NDArray[np.bool_]] = {}
    boxes = objects[["x1", "y1", "x2", "y2"]].to_numpy(int).tolist()
    for (left, top, right, bottom), confidence in zip(boxes, objects.confidence, strict=True):
        if (size := (right - left, bottom - top)) not in bodies:
            bodies[size] = np.asarray(silhouette.resize(size, Image.Resampling.BOX)) >= 128
        total[top:bottom, left:right] += confidence * bodies[size]
        count[top:bottom, left:right] += bodies[size]
    return np.asarray(np.divide(total, count, out=np.full(shape, np.nan), where=count > 0), np.float32)


def _grouped(table: pd.DataFrame, keys: list[str]) -> Any:
    return table.groupby(keys, dropna=False)
