"""A twin run's figures: each twin's error on the settings that it held out."""

from labd.core.runs import RunDetail
from labd.figures.charts import slug
from labd.figures.contents import Chart, Drawing, Fetch, Read


def charts(read: Read, run: RunDetail) -> list[Chart]:
    return [
        Chart(
            name=slug("held-out", name.removesuffix(".twin")),
            title=f"Held-out error of {name}",
            measure="held_out",
            kind="twin",
            subject=name,
        )
        for name, held_out in run.provenance.get("twins", {}).items()
        if held_out
    ]


def gather(read: Read, fetch: Fetch, run: RunDetail, chart: Chart) -> Drawing:
    import pandas as pd

    note = f"fitted from run {run.plan['run']}, afresh without each setting, and compared with the mean of its frames"
    return Drawing(chart, pd.DataFrame(run.provenance["twins"][chart.subject]), note)
