"""The README of an export."""

from typing import TYPE_CHECKING

from labd.client.coco import EVALUATION_CODE
from labd.core.plans import ON_THE_RIG
from labd.figures.wording import why_simulated

if TYPE_CHECKING:
    from labd.client.run import Run

_TEMPLATE = """\
# Run {run.id}{title}

Exported from labd {version}.
The run is {run.state}: {run.progress.steps_ok} of {run.progress.steps} steps have a good trial.
{notes}
| File | What |
|---|---|
| `report.html` | Figures, tables and a contact sheet |
| `tables/` | Each table as Parquet and as CSV |
| `frames/` | The images, named by the column `frame`: {image_count} of {frame_count} |
| `patches/` | {patches} |
| `coco/annotations.json` | The true objects and crowds. If some images are labelled, only those are listed |
| `coco/detections-*.json` | Each detector's stored boxes in those images, with no threshold, as COCO results |
| `provenance.json` | The plan, seed, versions, devices, detectors, scene and events |

In a CSV, text that starts like a formula has an apostrophe before it. A JPEG that came without Huffman tables has been
given the standard ones, and a simulated image has a comment that says so. Either may change its hash, and
neither changes its pixels.

`objects`, `frame_metrics` and `summaries` count a miss as 0; `summaries` has their threshold and IoU.

## mAP with pycocotools

{evaluation}"""
_EVALUATION = f"""\
Run this in the export's directory. It prints each detector's mAP over all of its images, in every segment.

```python
{EVALUATION_CODE}```

For the `map50` and `map` of one row of `summaries`, call `evaluate(row["detector"], row)` with a row of
`pyarrow.parquet.read_table("tables/summaries.parquet").to_pylist()`. Where labd has no mAP, pycocotools gives -1.

The annotations leave out ignored classes, and classes that no detector of the run reports. `category_ids` limits each
detector to the classes that it reports, and `scored_by` to the images that it has scored.
"""


def format_readme(
    run: Run, image_count: int, frame_count: int, patch_paths: dict[str, str | None], changed: bool
) -> str:
    """Return the README's Markdown. `changed` is whether the run made progress while its tables were read."""
    notes = []
    if run.simulated:
        notes.append(f"**Simulated. {why_simulated(run)}**")
    if run.progress.scorings_done < run.progress.scorings:
        notes.append(f"**Partial:** {run.progress.scorings_done} of {run.progress.scorings} scorings are done.")
    if changed:
        notes.append(
            "**The run made progress during the export**, so the tables may cover different frames, and pycocotools "
            "may differ from `summaries`. Export it again when it has finished."
        )
    return _TEMPLATE.format(
        run=run,
        title=f": {_format_code_span(run.name)}" if run.name else "",
        version=run.provenance["versions"]["labd"],
        notes="".join(f"\n{note}\n" for note in notes),
        image_count=image_count,
        frame_count=frame_count,
        patches=_describe_patches(run, patch_paths).replace("|", "\\|"),
        evaluation=_EVALUATION if run.has_truth else "The run has no scene or labels, and therefore no mAP.\n",
    )


def _describe_patches(run: Run, patch_paths: dict[str, str | None]) -> str:
    if run.kind in ON_THE_RIG:
        return "Empty: labd has only the name of a print that stood on the bench"
    entries = (
        f"{_format_code_span(name)} " + (f"is `{path}`" if path else "has no stored file")
        for name, path in patch_paths.items()
    )
    return "; ".join(entries) or "Empty: the run pasted no patch"


def _format_code_span(text: str) -> str:
    return f"`{' '.join(text.replace('`', ' ').split())}`"
