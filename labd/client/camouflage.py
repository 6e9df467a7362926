"""What a photosim run says, as a notebook sees it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labd.analysis.camouflage import Assessment
    from labd.client.run import Run


def assess(run: Run, **filters: Any) -> Assessment:
    """`threshold`, `iou_threshold` and `partial` are as for a table. Any other keyword filters `objects`."""
    from labd.analysis.camouflage import Assessment  # With pandas, which is slow to import.

    options = {name: filters.pop(name, None) for name in ("threshold", "iou_threshold", "partial")}

    def read(table: str, /, **only: Any) -> Any:
        return run.lab.table(table, **only, **options, run=run.id)

    return Assessment.of(read, run.lab.asset_bytes, run.refresh(), filters)
