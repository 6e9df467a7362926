"""An analysis in words and tables, the same in the terminal and in the report."""

import itertools
import re
from typing import NamedTuple

from labd.core.studies import Analysis, Correlation, Effect

BIN_PX = 10
NAMES = {"confidence": "confidence", "search_s": "search time", "conspicuity_deg": "conspicuity"}
SIMULATED = "The pictures were rendered, or the responses were scripted."


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


def natural(code: object) -> list[str]:
    """A key that sorts P2 before P10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(code))]


def summary(analysis: Analysis) -> str:
    criteria = analysis.criteria
    causes = {
        "with no response": analysis.unanswered,
        f"with an error over {criteria.max_error_px:g} px": analysis.mislocated,
        f"with a search over {criteria.max_search_s:g} s": analysis.slow,
    }
    excluded = ", ".join(f"{count} ({100 * count / analysis.trials:.1f} %) {why}" for why, count in causes.items())
    return (
        f"Participants: {analysis.participants}. Stimuli: {len(analysis.stimuli)}. "
        f"Trials kept: {analysis.kept} of {analysis.trials}. Excluded: {excluded}."
    )


def tables(analysis: Analysis) -> list[Table]:
    by_test = itertools.groupby(analysis.effects, lambda each: (each.background, each.measure))
    return [_correlations(analysis.correlations), *(_anova(list(effects)) for _, effects in by_test)]


def _correlations(correlations: list[Correlation]) -> Table:
    pairs = dict.fromkeys(f"{NAMES[each.x]} × {NAMES[each.y]}" for each in correlations)
    rows = []
    for participant, found in itertools.groupby(correlations, lambda each: each.participant):
        own = list(found)
        counts = "/".join(dict.fromkeys(str(each.stimuli) for each in own))
        cells = ("–" if each.r is None else f"{each.r: z.2f} ({p_text(each.p)})" for each in own)
        rows.append([participant or "group", counts, *cells])
    return Table("Spearman's r (and p), over each stimulus's mean", ["participant", "stimuli", *pairs], rows)


def _anova(effects: list[Effect]) -> Table:
    title = f"Repeated-measures ANOVA of {NAMES[effects[0].measure]}"
    rows = [
        [
            *(each.effect, f"{each.df}, {each.df_error}", _fixed(each.f, 3)),
            *(p_text(each.p), p_text(each.p_corrected), _fixed(each.partial_eta_squared, 2)),
        ]
        for each in effects
    ]
    headings = ["effect", "df", "F", "p", "corrected p", "partial η²"]
    return Table(f"{title}, in {effects[0].background}" if effects[0].background else title, headings, rows)


def p_text(p: float | None) -> str:
    return "< 0.001" if p is not None and p < 0.001 else _fixed(p, 3)


def _fixed(value: float | None, digits: int) -> str:
    return "–" if value is None else f"{value:z.{digits}f}"
