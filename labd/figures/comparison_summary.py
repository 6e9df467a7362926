"""The table of errors that heads a comparison, for both the page and the terminal."""

import math
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from labd.analysis.gap import summarize_errors


@dataclass(frozen=True)
class ErrorTable:
    header: list[str]
    rows: list[list[str]]
    warnings: list[str]
    explanation: ClassVar[str] = (
        "Errors are mean absolute differences, with the number of rows in brackets. Judge a method by its held-out "
        "error: the fitted error is on conditions whose frames it was fitted on. Rows in which both sides miss are in "
        "neither."
    )


def tabulate_errors(comparison: pd.DataFrame) -> ErrorTable:
    """Format the errors of the rows that `lab.compare` returns, with the held-out error first."""
    errors = summarize_errors(comparison)
    keys = ["digital_run", "method", "segment", "camera", "detector", "measure"]
    if errors.segment.nunique() == 1:
        keys.remove("segment")
    header = ["run", *keys[1:], "held out", "fitted", "both miss", "largest", "discrepancy"]
    rows = [
        [
            *(str(row[key]) for key in keys),
            _format_error(row["held_out_error"], row["held_out_rows"]),
            _format_error(row["fitted_error"], row["fitted_rows"]),
            str(row["both_missed_rows"]),
            _format_number(row["largest_error"], ".3f"),
            _format_number(row["largest_discrepancy"], ".0%"),
        ]
        for row in errors.to_dict("records")
    ]
    warnings = [
        f"Run {group.digital_run.iloc[0]} ({group.method.iloc[0]}) has no held-out row with a detection, so its error "
        "under other light is unknown."
        for _, group in errors.groupby("digital_run", sort=False)
        if not group.held_out_rows.any()
    ]
    return ErrorTable(header, rows, warnings)


def _format_error(error: float, row_count: int) -> str:
    return f"{error:.3f} ({row_count})" if row_count else "none"


def _format_number(value: float, pattern: str) -> str:
    return "" if math.isnan(value) else format(value, pattern)
