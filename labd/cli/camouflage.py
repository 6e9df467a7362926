"""The command that prints what a photosim run says."""

from typing import Annotated

import typer

from labd.cli.output import say, say_table
from labd.cli.results import Partial
from labd.cli.runs import RunId
from labd.client import Lab
from labd.client.camouflage import assess
from labd.core.errors import ConflictError
from labd.core.factors import show


def camouflage(
    run: RunId,
    threshold: Annotated[float | None, typer.Option(show_default="the plan's floor")] = None,
    partial: Partial = False,
) -> None:
    """Rank a photosim run's outfits, with the height at which each is detected with a probability of 80 %."""
    assessed = assess(Lab().run(run), threshold=threshold, partial=partial)
    say(f"SIMULATED. Run {run}, at a threshold of {assessed.threshold:g} and an IoU of {assessed.iou_threshold:g}.")
    table, measures = assessed.reach(), []
    try:
        table, measures = assessed.ranking().merge(table, on=assessed.keys), ["mean", "std"]
        say(f"Means are over heights of {table.height_from[0]:g} to {table.height_to[0]:g} px, with a miss as 0.")
    except ConflictError as error:
        say(f"No ranking: {error}.")
    keys = [name for name in assessed.keys if name == "pattern" or table[name].nunique(dropna=False) > 1]
    heights = {"never": "never", "between rows": "{:.0f} px", "at the smallest": "{:.0f} px or less"}
    say_table(
        [*keys, *measures, "80 % at"],
        (
            [
                *(show(row[name]) if row[name] == row[name] else "" for name in keys),  # Not NaN.
                *(f"{row[name]:.3f}" for name in measures),
                heights[row["reached"]].format(row["height"]),
            ]
            for row in table.to_dict("records")
        ),
    )
