"""What a comparison's report shows: plain data, so that any process can draw it."""

from dataclasses import dataclass

import pandas as pd

from labd.core.runs import RunDetail
from labd.core.segments import list_segment_starts
from labd.figures.wording import in_order

MOST_PICTURES = 24


@dataclass(frozen=True)
class Sides:
    run: RunDetail
    table: pd.DataFrame
    factors: list[str]
    partial: bool

    @property
    def varied(self) -> list[str]:
        names = [*self.factors, "segment"]
        return [name for name in names if name != "paper_hue" and self.table[name].nunique(dropna=False) > 1]

    @property
    def read_at(self) -> str:
        first = self.table.iloc[0]
        matched = "each class's best box" if pd.isna(first.iou_threshold) else f"IoU {first.iou_threshold:g}"
        read_at = f"threshold {first.threshold:g}, {matched}"
        if list_segment_starts(self.run.provenance) and "segment" not in self.varied:
            return f"{read_at}, in segment {first.segment}"
        return read_at

    @property
    def sources(self) -> pd.Series[str]:
        return self.table.method + " (run " + self.table.digital_run.astype("str") + ")"

    def pictured(self) -> list[pd.DataFrame]:
        """For an even choice of conditions and cameras, a row for each digital run, with its mean error."""
        keys, table = [*self.varied, "camera"], self.table.assign(source=self.sources)
        table = table[table.measure == "confidence"]
        error = table.difference.abs().groupby(table.digital_frame).transform("mean")
        firsts = table.assign(error=error).drop_duplicates("digital_frame")
        ranks = {name: {v: n for n, v in enumerate(in_order(name, firsts[name].dropna().unique()))} for name in keys}
        firsts = firsts.sort_values(keys, key=lambda column: column.map(ranks[str(column.name)]), kind="stable")
        groups = [rows for _, rows in firsts.groupby(keys, dropna=False, sort=False)]
        return groups[:: -(-len(groups) // MOST_PICTURES)]
