"""`lab.studies`, and the same analysis of CSV files with no daemon."""

from __future__ import annotations  # Or a notebook could show no signature that names a lazy import.

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from labd.client import plans
from labd.client.connection import PATIENT, Connection
from labd.core.errors import InvalidError
from labd.core.schema import validate
from labd.core.studies import MAX_CSV_BYTES, Analysis, Criteria, FigureName, Invitation, Study, StudyDetail

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Results(Analysis):
    def table(self, name: str) -> pd.DataFrame:
        """`stimuli`, `correlations`, `conditions` or `effects`."""
        import pandas as pd

        if name not in (names := ("stimuli", "correlations", "conditions", "effects")):
            raise InvalidError(f'there is no table "{name}": choose from {", ".join(names)}')
        rows = (each.model_dump() for each in getattr(self, name))
        return pd.DataFrame([row.pop("condition", {}) | row | {"simulated": self.simulated} for row in rows])

    def figure(self, name: FigureName) -> Figure:
        from labd.observers.figures import draw

        return draw(self, name)

    def report(self) -> str:
        """One HTML file. `lab.studies.report` also shows a study's stimuli."""
        from labd.observers.report import render

        return render(self)


def analyze_files(*files: str | Path, px_per_deg: float | None = None, **criteria: Any) -> Results:
    """CSV files of trials, read as one. The criteria are `max_error_px`, `max_search_s` and `factors`."""
    from labd.observers.analysis import analyze
    from labd.observers.sheets import read_trials

    if not files:
        raise InvalidError("name at least one CSV file of trials")
    asked, paths = validate(Criteria, criteria), [Path(file).expanduser() for file in files]
    trials = read_trials([(str(path), _read(path)) for path in paths], asked.factors, px_per_deg)
    title = paths[0].name + (f" and {len(paths) - 1} more" if paths[1:] else "")
    return Results(**dict(analyze(trials, asked, title)))


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_CSV_BYTES + 1)
    except OSError as error:
        raise InvalidError(f"cannot read {path}: {error.strerror}") from None


class Studies:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create(self, plan: plans.PlanSource, **changes: Any) -> StudyDetail:
        """From a file or a dict. Keywords, such as `run`, replace its fields."""
        body = plans.body(plans.read(plan) | changes)
        return StudyDetail(**self._connection.json("POST", "/v1/studies", content=body, timeout=PATIENT))

    def latest(self, limit: int = 100) -> list[Study]:
        return [Study(**each) for each in self._connection.json("GET", "/v1/studies", params={"limit": limit})]

    def get(self, study: int) -> StudyDetail:
        return StudyDetail(**self._connection.json("GET", _path(study)))

    def delete(self, study: int) -> None:
        self._connection.json("DELETE", _path(study))

    def invite(self, study: int) -> Invitation:
        return Invitation(**self._connection.json("POST", _path(study, "participants")))

    def relink(self, study: int, code: str) -> Invitation:
        return Invitation(**self._connection.json("POST", _path(study, "participants", code, "link")))

    def revoke(self, study: int, code: str) -> None:
        self._connection.json("DELETE", _path(study, "participants", code, "link"))

    def withdraw(self, study: int, code: str) -> None:
        """Deletes the participant, with every response."""
        self._connection.json("DELETE", _path(study, "participants", code))

    def trials(self, study: int) -> pd.DataFrame:
        """Every trial that was started, practice and excluded ones too."""
        import pandas as pd

        return pd.read_parquet(io.BytesIO(self.export(study, "parquet")))

    def export(self, study: int, format: str = "csv") -> bytes:
        return self._connection.content(_path(study, "trials"), params={"format": format})

    def analyze(self, study: int, **criteria: Any) -> Results:
        """The criteria are `max_error_px`, `max_search_s` and `factors`."""
        return Results.model_validate_json(self._result(study, "analysis", criteria))

    def report(self, study: int, **criteria: Any) -> str:
        return self._result(study, "report", criteria).decode()

    def _result(self, study: int, name: str, criteria: dict[str, Any]) -> bytes:
        params = validate(Criteria, criteria).model_dump()
        return self._connection.content(_path(study, name), params=params, timeout=PATIENT)


def _path(study: int, *parts: str) -> str:
    # With its dots escaped, a code of ".." cannot turn the deletion of a participant into that of the study.
    return "/".join([f"/v1/studies/{int(study)}", *(quote(part, safe="").replace(".", "%2E") for part in parts)])
