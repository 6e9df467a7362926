"""A photosim run's figures, after the camouflage paper's figures 1 to 5."""

from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from labd.analysis.camouflage import Assessment
from labd.core.errors import ConflictError
from labd.core.photosim import OUTFIT, PLACE, Outfit
from labd.core.runs import RunDetail
from labd.figures.charts import slug, usual_charts
from labd.figures.contents import Chart, Drawing, Fetch, Read

MOST_BACKGROUNDS, MOST_OUTFITS = 12, 12


def charts(read: Read, run: RunDetail) -> list[Chart]:
    if not (usual := usual_charts(read, run, without=PLACE)):
        return []
    backgrounds, outfits = _backgrounds(run), _outfits(run)
    detectors = list(dict.fromkeys(chart.detector for chart in usual))
    wanted: list[tuple[str, str, str | None]] = [
        ("heat-map", f"Detection probability over {name}", name) for name in backgrounds[:MOST_BACKGROUNDS]
    ]
    wanted.append(("height", "Detection probability against height", None))
    if len(outfits) > 1 or len(backgrounds) > 1:
        wanted.append(("ranking", "Outfits, best hidden first", None))
    found = []
    for detector, (measure, title, subject) in product(detectors, wanted):
        which = [str(backgrounds.index(subject) + 1)] if subject and len(backgrounds) > 1 else []
        name = slug(measure, *which, *([detector] if len(detectors) > 1 else []))
        found.append(Chart(name=name, title=title, measure=measure, kind=run.kind, subject=subject, detector=detector))
    found.append(Chart(name="outfits", title="What the figure wears", measure="outfits", kind=run.kind))
    lit = [each for each in usual if each.measure == "confidence" and each.factor not in {None, "background", *OUTFIT}]
    return found + [each.model_copy(update={"pooled": (*each.pooled, "places")}) for each in lit]


def gather(read: Read, fetch: Fetch, run: RunDetail, chart: Chart) -> Drawing:
    outfits, assets = _outfits(run), run.provenance["pictures"]
    if chart.measure == "outfits":
        figures = {outfit.title: fetch(asset) for outfit, asset in zip(outfits, assets["figures"], strict=True)}
        return Drawing(chart, pd.DataFrame(), f"seed {run.provenance['seed']}", figures)
    whole = Assessment.of(read, fetch, run, {})
    own = whole.objects[whole.objects.detector == chart.detector]
    own = own[own.background == chart.subject] if chart.subject else own
    notes = [f"threshold {whole.threshold:g}, IoU {whole.iou_threshold:g}, a miss as 0"]
    if varied := [name for name in whole.lights if name != "paper_hue" and own[name].nunique() > 1]:
        notes.append(f"pooled over {', '.join(varied)}")
    if own.empty:
        return Drawing(chart, own, " · ".join(notes), facts={"why": "None of these places has been scored."})
    found, pictures = replace(whole, objects=own).pooled(), {}
    facts: dict[str, Any] = {"backgrounds": [name for name in _backgrounds(run) if name in set(own.background)]}
    if chart.measure == "ranking":
        try:
            rows = _titled(found.ranking())
        except ConflictError as error:
            return Drawing(chart, own.head(0), " · ".join(notes), facts={"why": f"No ranking: {error}."})
        notes.append(f"over the heights that all backgrounds have, {rows.height_from[0]:g} to {rows.height_to[0]:g} px")
        return Drawing(chart, rows, " · ".join(notes), facts=facts)
    shown = [outfit.title for outfit in outfits[:MOST_OUTFITS]]
    if len(outfits) > MOST_OUTFITS or len(_backgrounds(run)) > MOST_BACKGROUNDS:
        notes.append(f"only the first {MOST_OUTFITS} outfits and {MOST_BACKGROUNDS} backgrounds are drawn")
    facts |= {"outfits": shown, "backgrounds": facts["backgrounds"][:MOST_BACKGROUNDS]}
    if chart.measure == "height":
        rows, facts["reach"] = _titled(found.heights()), _titled(found.reach())
    else:
        rows = _titled(_best_places(found))
        titled = ((_titled(each.objects.head(1)).outfit.iloc[0], each) for each in found.series())
        facts["maps"] = {title: each.heat_map() for title, each in titled if title in shown}
        pictures["background"] = fetch(assets["backgrounds"][_backgrounds(run).index(str(chart.subject))])
    return Drawing(chart, rows, " · ".join(notes), pictures, facts)


def _best_places(found: Assessment) -> pd.DataFrame:
    """At each height where one place is better than all the others, in the mean over the lights."""
    means = found.objects.groupby([*found.keys, *PLACE], dropna=False).agg({"confidence": "mean", "frame": "first"})
    best = replace(found, objects=means.reset_index()).hiding_places(1)
    return best[(best.tied == 1) & (best.places > 1)]


def _backgrounds(run: RunDetail) -> list[str]:
    return [each["name"] for each in run.provenance["pinned"]["backgrounds"]]


def _outfits(run: RunDetail) -> list[Outfit]:
    return [Outfit(**each) for each in run.provenance["pinned"]["outfits"]]


def _titled(rows: pd.DataFrame) -> pd.DataFrame:
    worn = [
        Outfit(pattern=pattern, colors_from=None if pd.isna(source) else source, shading=shading)
        for pattern, source, shading in rows[list(OUTFIT)].to_numpy()
    ]
    return rows.assign(outfit=[each.title for each in worn], cloth=[each.cloth for each in worn])
