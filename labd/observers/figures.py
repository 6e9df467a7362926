"""The camouflage paper's figures 6 and 7, from an analysis."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from labd.core.errors import NotFoundError
from labd.core.studies import Analysis, ConditionMean, Correlation, FigureName
from labd.figures.panels import PALETTE, inert
from labd.figures.plate import Plate
from labd.observers.wording import BIN_PX, p_text

MOST_BACKGROUNDS = len(PALETTE)
TITLES = {"agreement": "The detector against the observers", "conditions": "Each suit in each background"}
_AXES = {"confidence": "detector's confidence", "search_s": "search time (s)", "conspicuity_deg": "conspicuity (°)"}
_MARKERS = "osD^vP"


def draw(analysis: Analysis, name: FigureName) -> Plate:
    if name not in analysis.figures:
        raise NotFoundError(f'this analysis has no figure "{name}": choose from {", ".join(analysis.figures)}')
    figure = Plate(layout="constrained")
    own = (_agreement if name == "agreement" else _conditions)(figure, analysis)
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25, axis="both" if name == "agreement" else "y")
        panel.set_axisbelow(True)
    counts = f"{analysis.participants} participants, {analysis.kept} of {analysis.trials} trials"
    note = " · ".join([*["SIMULATED"] * analysis.simulated, analysis.title[:200], counts, own])
    figure.caption(TITLES[name], note)
    return figure


def _agreement(figure: Figure, analysis: Analysis) -> str:
    pairs = [each for each in analysis.correlations if each.participant is None]
    count = len(pairs) + bool(analysis.errors_px)
    rows, columns = (2, 2) if count == 4 else (1, count)
    figure.set_size_inches(9.5 if count > 1 else 6, 1 + 3.1 * rows)
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    if analysis.errors_px:
        _errors(panels.pop(0), analysis)
    for panel, pair in zip(panels, pairs, strict=True):
        _scatter(panel, analysis, pair)
    if len(panels[0].collections) > 1:
        names = [inert(each) for each in sorted({each.background for each in analysis.stimuli})]
        panels[0].legend(list(panels[0].collections), names, fontsize=8)
    return "each point is one stimulus's mean over participants"


def _errors(panel: Axes, analysis: Analysis) -> None:
    limit_px, starts = analysis.criteria.max_error_px, list(analysis.errors_px)
    panel.bar(starts, list(analysis.errors_px.values()), BIN_PX, align="edge", color=PALETTE[-1], log=True)
    panel.axvline(limit_px, color=PALETTE[1], linestyle=":")
    panel.set(xlabel="localization error (px)", ylabel="responses", xlim=(0, None), ylim=(0.6, None))
    panel.yaxis.set(major_formatter="{x:g}", minor_formatter="")
    panel.set_title(f"{analysis.mislocated} misses by over {limit_px:g} px are excluded", fontsize=10)


def _scatter(panel: Axes, analysis: Analysis, pair: Correlation) -> None:
    backgrounds = sorted({each.background for each in analysis.stimuli})
    groups = [[each] for each in backgrounds] if len(backgrounds) <= MOST_BACKGROUNDS else [backgrounds]
    for group, color, marker in zip(groups, PALETTE, _MARKERS, strict=False):
        own = [each for each in analysis.stimuli if each.background in group]
        x, y = (np.array([getattr(each, measure) for each in own], float) for measure in (pair.x, pair.y))
        panel.scatter(x, y, s=22, color=color, marker=marker, alpha=0.8, linewidths=0)
    panel.set(xlabel=_AXES[pair.x], ylabel=_AXES[pair.y])
    if pair.x == "confidence":
        panel.set_xlim(-0.03, 1.03)
    p = p_text(pair.p)
    found = "r is not defined" if pair.r is None else f"Spearman r = {pair.r:.2f}, p {'= ' * (p[0] != '<')}{p}"
    panel.set_title(found, fontsize=10)


def _conditions(figure: Figure, analysis: Analysis) -> str:
    every = list(dict.fromkeys(each.background for each in analysis.conditions))
    backgrounds, measures = every[:MOST_BACKGROUNDS], list(dict.fromkeys(each.measure for each in analysis.conditions))
    figure.set_size_inches(max(7, 2.5 + 3.5 * len(backgrounds)), 1.2 + 2.1 * len(measures))
    panels = figure.subplots(len(measures), len(backgrounds), sharex="col", sharey="row", squeeze=False)
    # A series has one colour in every panel.
    series = sorted({_split(each)[1] for each in analysis.conditions if each.background in backgrounds})
    bars = {}
    for column, background in zip(panels.T, backgrounds, strict=True):
        own = [each for each in analysis.conditions if each.background == background]
        across = sorted({_split(each)[0] for each in own})
        for each in own:
            (place, key), width = _split(each), 0.8 / len(series)
            index = series.index(key)
            bars[key] = column[measures.index(each.measure)].bar(
                across.index(place) + (index - (len(series) - 1) / 2) * width,
                each.mean,
                width * 0.92,
                yerr=each.sem,
                color=PALETTE[index % len(PALETTE)],
                hatch=("", "//", "..", "xx")[index // len(PALETTE) % 4],
            )
        names = [inert(each[:30] or "none") for each in across]
        slanted = sum(map(len, names)) > 36
        column[-1].set_xticks(range(len(across)), names, rotation=30 * slanted, ha="right" if slanted else "center")
        column[-1].set_xlabel(inert(next(iter(own[0].condition))))
        column[0].set_title(inert(background and f"background: {background[:40]}"), fontsize=10)
    for panel, measure in zip(panels[:, 0], measures, strict=True):
        panel.set_ylabel(_AXES[measure])
    panels[0, 0].set_ylim(0, 1.03)
    if len(series) > 1:
        handles, labels = [bars[key] for key in series], [inert(key[:60] or "all") for key in series]
        figure.legend(handles, labels, loc="outside right center", frameon=False, fontsize=8)
    more = f" · {len(every) - len(backgrounds)} more backgrounds are in the tables" * (every != backgrounds)
    return f"bars: ± 1 standard error over participants, or for the detector over stimuli{more}"


def _split(mean: ConditionMean) -> tuple[str, str]:
    """The first factor runs along the axis, and the others make the series."""
    (_, first), *others = mean.condition.items()
    return first, ", ".join(f"{name} {value}" for name, value in others if value)
