"""A physical run beside its digital counterparts, as one HTML file."""

import pandas as pd

from labd.figures.charts import caption
from labd.figures.comparison_summary import tabulate_errors
from labd.figures.contents import Chart, Drawing
from labd.figures.drawing import encode
from labd.figures.report import TEMPLATES, inline
from labd.figures.sides import Sides

MOST_FIGURES, MOST_ROWS = 16, 40


def render(sides: Sides, thumbnails: dict[int, bytes]) -> str:
    table, sources, drawings = sides.table, list(sides.sources.unique()), _drawings(sides)
    words = [*sides.varied, *["camera"][: table.camera.nunique() - 1]]

    def cell(frame: int, text: str) -> tuple[str | None, str]:
        return (inline("image/jpeg", thumbnails[frame]), text) if frame in thumbnails else (None, "image deleted")

    pictures = []
    for rows in sides.pictured():
        own = {
            row["source"]: cell(row["digital_frame"], f"mean error {row['error']:.3f}")
            for row in rows.to_dict("records")
        }
        cells = [cell(rows.physical_frame.iloc[0], ""), *(own.get(source, (None, "")) for source in sources)]
        pictures.append((caption(rows.iloc[0].to_dict(), words), cells))
    worst = table.loc[table.difference.abs().nlargest(MOST_ROWS).index].to_dict("records")
    return TEMPLATES.get_template("comparison.html").render(
        run=sides.run,
        partial=sides.partial,
        read_at=sides.read_at,
        errors=tabulate_errors(table),
        figures=[(each.chart.title, inline("image/svg+xml", encode(each, "svg"))) for each in drawings[:MOST_FIGURES]],
        figure_count=len(drawings),
        sources=["physical", *sources],
        pictures=pictures,
        rows=[row | {"caption": caption(row, words)} for row in worst],
        row_count=len(table),
    )


def _drawings(sides: Sides) -> list[Drawing]:
    """Across the factor that has most values; then across each other one, where that shows further conditions."""
    table, found = sides.table.assign(source=sides.sources), []
    left = pd.Series(True, table.index)
    factors = [name for name in sides.varied if name != "segment"]
    for across in sorted(factors, key=lambda name: -table[name].nunique()) or ["camera"]:
        others = [name for name in sides.varied if name != across]
        keys = [*others, *(name for name in ("camera", "detector", "measure") if name != across)]
        for _, rows in table.dropna(subset=across).groupby(keys, dropna=False):
            if left[rows.index].any() and (rows[across].nunique() > 1 or set(others) <= {"segment"}):
                found.append(_drawing(sides, rows, across, others))
                left[rows.index] = False
    return found


def _drawing(sides: Sides, rows: pd.DataFrame, across: str, others: list[str]) -> Drawing:
    first = rows.iloc[0]
    what = "Mean of the frames' mAP at IoU 0.5" if first.measure == "map50" else "Confidence"
    title = ", ".join(filter(None, [f"{what} against {across}", caption(first.to_dict(), others)]))
    chart = Chart(name="comparison", title=title, measure="comparison", kind="digital", factor=across)
    marks = "SIMULATED" if sides.run.simulated else "digital results are SIMULATED", f"run {sides.run.id}"
    return Drawing(chart, rows, " · ".join([*marks, first.detector, first.camera, sides.read_at]))
