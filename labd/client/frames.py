"""From the daemon's packed Arrow to a DataFrame."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

_THREADS = 4


def to_pandas(data: bytes) -> pd.DataFrame:
    table = pa.ipc.open_stream(data).read_all()
    with ThreadPoolExecutor(_THREADS) as pool:
        return pd.DataFrame(dict(zip(table.column_names, pool.map(_unpacked, table.columns), strict=True)), copy=False)


def _unpacked(column: pa.ChunkedArray) -> Any:
    """A repeated value is converted once, and then repeated."""
    if pa.types.is_dictionary(column.type):
        return column.cast(pa.large_string()).to_pandas().array
    if not pa.types.is_run_end_encoded(column.type):
        return column.to_pandas().array
    values = pa.chunked_array([chunk.values for chunk in column.chunks], column.type.value_type).to_pandas().array
    lengths = [np.diff(chunk.run_ends.to_numpy(), prepend=0) for chunk in column.chunks]
    return values.repeat(np.concatenate(lengths) if lengths else 0)
