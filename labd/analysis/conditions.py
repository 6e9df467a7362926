"""The `summaries` table: each object's confidence, and the pooled mAP, per condition."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from labd.analysis.control import control_rule
from labd.analysis.matching import Matches, pooled
from labd.analysis.summaries import per_trial, summarise
from labd.core.digital import PER_TRIAL
from labd.store import columns
from labd.store.query import Filters
from labd.store.selection import Runs

if TYPE_CHECKING:
    from labd.analysis.tables import Table

_MAPS = ("map50", "map")
_LIGHT = ["lux_measured", "lux_uncorrected"]


def summaries(table: Table, group: Runs) -> pa.Table:
    selection = table.selection
    factors = list(selection.factors) if table.factors is None else table.factors
    # A filter on a factor waits until the end, or `patch=local` would lose the controls that it is judged by.
    late = {*factors, *columns.OWN["summaries"]}
    early = Filters(
        {name: values for name, values in table.asked.items() if name not in late}, selection.schema, table.query
    )
    keys = ["run", "segment", *factors, "camera", "detector"]
    carried = [*columns.RUN, *factors, "trial", "segment", "repeat", "placement", "camera", "detector"]
    patch_counts = {run["run"]: selection.count_words(run["run"], "patch") for run in group if run["kind"] == "patch"}
    labelled_run_ids = [run["run"] for run in group if run["kind"] == "media" and run["truth"] and not run["scene"]]
    sums, passed = [], []
    for passes, judged in table.judged(group, table.needed | {*carried, *_LIGHT, "scene"}, early):
        rows = passes.rows.to_pandas()
        own_files = rows.kind.isin(["media", "patch"])
        rows["repeat"] = rows["repeat"].mask(own_files, rows.step)  # Each file is a measurement of its own.
        if patch_counts:  # A patch run tests each case under every patch in consecutive steps.
            case_numbers = (rows.step - 1) // rows.run.map(patch_counts) + 1
            rows["repeat"] = rows["repeat"].mask(case_numbers.notna(), case_numbers)
        if table.factors is None and "file" in factors:
            has_other_factors = rows[[name for name in factors if name != "file"]].notna().any(axis=1)
            # Labelled files are one data set. Alone, a file with no object would have no row for its false alarms.
            rows["file"] = rows.file.mask(has_other_factors | rows.run.isin(labelled_run_ids))
        if table.factors is None and "imitates_run" in factors:
            for name in PER_TRIAL.intersection(factors):
                rows[name] = rows[name].mask(rows.imitates_run.notna())
        # Where a run has no truth, a class's best box stands in for an object.
        for fields, owner in (table.objects(judged), table.best(passes)):
            named = {"object": fields.get("object", fields["label"]), "label": fields["label"]}
            objects = pa.table(named).to_pandas().astype("str").assign(confidence=fields["confidence"])
            # In a user's own labelled files, `person-2` is another person in each, so a class is summarised whole.
            objects["object"] = objects["object"].mask((own_files & rows.scene.isna()).to_numpy()[owner], objects.label)
            if len(objects):
                sums.append(per_trial(rows[carried].iloc[owner].reset_index(drop=True).join(objects), factors))
        # Frames of one trial and camera are alike in all that is needed from here on.
        alike = rows.assign(has_truth=judged.has_truth).groupby(
            ["trial", "camera", "detector"], dropna=False, sort=False
        )
        passed.append((alike.head(1)[[*keys, *_LIGHT, "has_truth"]], alike.ngroup().to_numpy(), judged.matches))
    if not sum(map(len, sums)):
        return table.schema.empty_table()

    summary = control_rule(summarise(pd.concat(sums), factors), factors)
    summary = _with_light_and_map(table, summary, keys, passed)
    scenes = {run["run"]: run["scene"] for run in group}
    summary = summary.assign(scene=summary.run.map(scenes), threshold=table.threshold, iou_threshold=table.iou)
    whole = pa.table(
        {name: pa.array(summary[name], from_pandas=True).cast(selection.schema.field(name).type) for name in summary}
    )
    return Filters(
        {name: values for name, values in table.asked.items() if name in late}, selection.schema, table.query
    ).apply(whole)


def _with_light_and_map(
    table: Table,
    summary: pd.DataFrame,
    keys: list[str],
    passed: list[tuple[pd.DataFrame, np.ndarray, Matches]],
) -> pd.DataFrame:
    trials = pd.concat([firsts for firsts, _, _ in passed], ignore_index=True)
    grouped = trials.astype({"lux_uncorrected": "boolean"}).groupby(keys, dropna=False)
    conditions = grouped.agg(
        lux_measured=("lux_measured", "mean"), lux_uncorrected=("lux_uncorrected", "max")
    ).reset_index()
    of_trial = np.where(trials.has_truth, grouped.ngroup(), -1)
    starts = np.cumsum([0, *(len(firsts) for firsts, _, _ in passed)])
    of_frame = np.concatenate([of_trial[start + own] for start, (_, own, _) in zip(starts, passed, strict=False)])
    records = [matches.record for _, _, matches in passed]
    precision = pooled(records, of_frame, len(conditions))
    for name in _MAPS:
        per_frame = pd.Series(np.concatenate([getattr(matches, name) for _, _, matches in passed]))
        conditions[name], conditions[f"{name}_std"] = getattr(precision, name), per_frame.groupby(of_frame).std()
    summary = summary.merge(conditions.assign(_group=conditions.index), on=keys, how="left")
    labels = np.array([table.vocabulary[label] for label in summary.label], np.int64)
    summary["ap50"], summary["ap"] = precision.select_class_precision(summary.pop("_group").to_numpy(), labels)
    return summary
