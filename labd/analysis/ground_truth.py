"""The true boxes against which each detector's frames are matched, with the crowds that `objects` leaves out."""

from collections.abc import Iterator

import pyarrow as pa

from labd.analysis.tables import Table

_CORNERS = ("x1", "y1", "x2", "y2")
SCHEMA = pa.schema(
    {"frame": pa.int64(), "detector": pa.string(), "object": pa.string(), "label": pa.string(), "crowd": pa.bool_()}
    | dict.fromkeys(_CORNERS, pa.float64())
)


def iter_ground_truth(table: Table) -> Iterator[pa.Table]:
    """Yield a row for each frame, detector and true box of a `frame_metrics` table."""
    for runs in table.selection.groups():
        for passes, judged in table.judged(runs, table.needed, table.filters):
            truth = judged.truth
            columns = {name: passes.rows[name].take(truth.frame) for name in ("frame", "detector")}
            columns |= {"object": judged.names, "label": table.vocabulary.names(truth.label), "crowd": truth.crowd}
            columns |= dict(zip(_CORNERS, truth.boxes.T, strict=True))
            yield pa.table(columns)
