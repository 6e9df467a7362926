"""From a table of trials to the camouflage paper's numbers: exclusions, correlations and an ANOVA per background."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from labd.core.errors import ConflictError, InvalidError, TooLargeError, nearest
from labd.core.factors import show
from labd.core.studies import (
    MAX_PARTICIPANTS,
    Analysis,
    ConditionMean,
    Correlation,
    Criteria,
    Effect,
    Measure,
    StimulusMean,
)
from labd.observers.statistics import anova, spearman
from labd.observers.wording import BIN_PX, NAMES, natural

SUIT = ("colors_from", "pattern", "shading")
HUMAN: tuple[Measure, ...] = ("search_s", "conspicuity_deg")
MAX_CONDITIONS = 100
MAX_BACKGROUNDS = 400
LAST_BIN_PX = 10_000
_PICTURE = ["background", "stimulus"]


def analyze(trials: pd.DataFrame, criteria: Criteria, title: str) -> Analysis:
    """`trials` has `participant`, `stimulus`, `confidence` and a human measure. Other columns are used if there."""
    factors, notes = _factors(trials, criteria), list[str]()
    trials = trials[~trials.practice] if "practice" in trials else trials
    measures = [name for name in HUMAN if name in trials]
    trials = trials.assign(**{name: _words(trials, name) for name in ("participant", *_PICTURE, *factors)})
    _refuse_too_many(trials)
    if "error_px" not in trials:
        notes.append("There is no column error_px, so no trial was excluded for a wrong click.")
    error_px, search_s = (trials.get(name, pd.Series(0.0, trials.index)) for name in ("error_px", "search_s"))
    answered = error_px.notna() & search_s.notna() & trials[measures].notna().any(axis=1)
    # The head of a near person is farther from their middle than the limit.
    on_target = trials.on_target.eq(True) if "on_target" in trials else pd.Series(False, trials.index)
    mislocated = answered & (error_px > criteria.max_error_px) & ~on_target
    slow = answered & ~mislocated & (search_s > criteria.max_search_s)
    kept = trials[answered & ~mislocated & ~slow]
    if kept.empty:
        raise ConflictError(
            f"there is no trial to analyse: of {len(trials)} after practice, {sum(~answered)} have no response, "
            f"{sum(mislocated)} an error over {criteria.max_error_px:g} px, "
            f"and {sum(slow)} a search over {criteria.max_search_s:g} s"
        )
    if lost := trials.groupby(_PICTURE).ngroups - kept.groupby(_PICTURE).ngroups:
        notes.append(f"Stimuli that are left out because none of their trials was kept: {lost}.")
    if lost := trials.participant.nunique() - kept.participant.nunique():
        notes.append(f"Participants who are left out because none of their trials was kept: {lost}.")

    every: list[Measure] = ["confidence", *measures]
    own = kept.groupby(["participant", *_PICTURE, *factors], as_index=False)[every].mean()
    group = own.groupby(_PICTURE, as_index=False)[every].mean()
    correlations = [
        found
        for participant, means in [
            *sorted(own.groupby("participant"), key=lambda each: natural(each[0])),
            (None, group),
        ]
        for found in _correlations(participant, means, every)
    ]
    conditions, effects = list[ConditionMean](), list[Effect]()
    for background, means in own.groupby("background"):
        shown = trials[trials.background == background]
        if varied := [name for name in factors if shown[name].nunique() > 1]:
            conditions += _conditions(str(background), means, varied, measures)
            for measure in measures:
                effects += _effects(str(background), means, shown[varied].drop_duplicates(), measure, notes)
    bins = (error_px[answered].clip(upper=LAST_BIN_PX) // BIN_PX * BIN_PX).value_counts().sort_index()
    return Analysis(
        title=title,
        simulated="simulated" in trials and bool(trials.simulated.any()),
        criteria=criteria,
        participants=kept.participant.nunique(),
        trials=len(trials),
        unanswered=sum(~answered),
        mislocated=sum(mislocated),
        slow=sum(slow),
        errors_px=dict(bins) if "error_px" in trials else {},
        stimuli=[
            StimulusMean.model_validate(row | {name: _known(row.get(name)) for name in HUMAN})
            for row in group.to_dict("records")
        ],
        correlations=correlations,
        conditions=conditions,
        effects=effects,
        notes=list(dict.fromkeys(notes)),
    )


def _factors(trials: pd.DataFrame, criteria: Criteria) -> list[str]:
    possible = [name for name in trials.columns if name not in {"participant", *_PICTURE, *NAMES, "error_px"}]
    for name in criteria.factors:
        if name not in possible:
            raise InvalidError(f'factors: there is no factor "{name}": {nearest(name, possible)}')
        if trials.groupby(list(trials.columns.intersection(_PICTURE)), dropna=False)[name].nunique().gt(1).any():
            raise InvalidError(f'factors: "{name}" changes between the trials of one stimulus; name a stimulus\'s own')
    return list(dict.fromkeys(criteria.factors)) or [name for name in SUIT if name in trials]


def _words(trials: pd.DataFrame, name: str) -> pd.Series[str] | str:
    if name not in trials:
        return ""
    return trials[name].map(lambda value: "" if pd.isna(value) else show(value) if type(value) is float else str(value))


def _refuse_too_many(trials: pd.DataFrame) -> None:
    for name, most in (("participant", MAX_PARTICIPANTS), ("background", MAX_BACKGROUNDS)):
        if (count := trials[name].nunique()) > most:
            raise TooLargeError(f"an analysis may have {most} {name}s, and this has {count}")


def _known(value: Any) -> float | None:
    return None if pd.isna(value) else float(value)


def _correlations(participant: Any, means: pd.DataFrame, measures: list[Measure]) -> Iterator[Correlation]:
    for x, y in itertools.combinations(measures, 2):
        pairs = means[[x, y]].dropna()
        r, p = spearman(pairs[x].to_numpy(), pairs[y].to_numpy())
        yield Correlation(participant=participant, x=x, y=y, stimuli=len(pairs), r=r, p=p)


def _conditions(
    background: str, means: pd.DataFrame, factors: list[str], measures: list[Measure]
) -> Iterator[ConditionMean]:
    if (count := means.groupby(factors).ngroups) > MAX_CONDITIONS:
        raise TooLargeError(f"factors: these make {count} conditions, and an ANOVA may have {MAX_CONDITIONS}")
    for measure in ("confidence", *measures):
        units = means.groupby([*factors, "stimulus" if measure == "confidence" else "participant"])[measure].mean()
        for row in units.dropna().groupby(factors).agg(["mean", "sem"]).reset_index().itertuples(index=False):
            *levels, mean, sem = row
            condition = dict(zip(factors, levels, strict=True))
            yield ConditionMean(background=background, condition=condition, measure=measure, mean=mean, sem=_known(sem))


def _effects(
    background: str, means: pd.DataFrame, shown: pd.DataFrame, measure: Measure, notes: list[str]
) -> Iterator[Effect]:
    """`shown` has a row for each condition, and a column for each factor."""
    factors, levels, where = list(shown.columns), list(shown.nunique()), f"{background}: " * bool(background)
    cells = means.groupby(["participant", *factors])[measure].mean().to_frame(measure).reset_index()
    order = shown.sort_values(factors).assign(_cell=range(len(shown)))
    wide = cells.merge(order).pivot_table(measure, "participant", "_cell", dropna=False)
    wide = wide.reindex(columns=range(len(shown)))
    whole = wide.dropna()
    if len(whole) < 2:
        notes.append(f"{where}an ANOVA of {NAMES[measure]} needs two participants with a trial in every condition.")
        return
    if lacking := list(wide.index.difference(whole.index)):
        notes.append(f"{where}the ANOVA of {NAMES[measure]} leaves out {', '.join(lacking)}, for an empty condition.")
    if math.prod(levels) != len(shown):
        notes.append(f"{where}{' and '.join(factors)} are not fully crossed, so their combinations are one factor.")
        factors, levels = ["condition"], [len(shown)]
    for effect, test in anova(whole.to_numpy().reshape(len(whole), *levels)):
        name = " × ".join(factors[index] for index in effect)
        yield Effect(background=background, measure=measure, effect=name, participants=len(whole), **test._asdict())
