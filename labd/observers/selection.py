"""Draws a study's stimuli from a run's frames, by seed."""

import random

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labd.core.errors import InvalidError, TooLargeError
from labd.core.photosim import PLACE
from labd.core.studies import MAX_STIMULI, StudyPlan

Drawn = tuple[pd.DataFrame, pd.DataFrame]
"""The rows of the stimuli, and of the practice pictures."""


def lone_targets(boxes: pd.DataFrame) -> pd.DataFrame:
    """Each frame's best box, unless another lies elsewhere in it: a participant could rightly click on either."""
    best = boxes.sort_values("confidence", ascending=False, kind="stable").drop_duplicates("frame").set_index("frame")
    own = best.loc[boxes.frame].set_axis(boxes.index)
    on_it = ((boxes.x1 + boxes.x2) / 2).between(own.x1, own.x2) & ((boxes.y1 + boxes.y2) / 2).between(own.y1, own.y2)
    return best.drop(boxes.frame[~on_it].unique()).sort_index().reset_index()


def shaded(targets: pd.DataFrame) -> pd.DataFrame:
    """Of a pattern that was tried with and without shading, the paper showed people only the shaded one."""
    has = targets.shading == "yes"
    return targets[has | ~targets.pattern.isin(targets.pattern[has])]


def by_location(targets: pd.DataFrame, plan: StudyPlan) -> Drawn:
    """Some places in each background, each with every suit, so that suits are compared in the same places.

    They are spread over the heights: most of a grid's places are far ones, where any suit is a few pixels.
    """
    chance, chosen, spare = random.Random(plan.seed), [], []
    for background, own in targets.groupby("background"):
        place = own.groupby(list(PLACE)).ngroup()
        places = own.height.groupby(place).agg(["first", "size"])
        whole = places["first"][places["size"] == places["size"].max()]
        if len(whole) < plan.locations:
            raise InvalidError(
                f'locations: "{background}" has only {len(whole)} places with every suit; ask for no more'
            )
        drawn = place.isin(whole.index[_spread(whole.to_numpy(), plan.locations, chance)])
        chosen.append(own[drawn])
        spare.append(own[~drawn])
    stimuli = pd.concat(chosen)
    if len(stimuli) > MAX_STIMULI:
        raise TooLargeError(
            f"these locations and suits make {len(stimuli)} stimuli, and a study may have {MAX_STIMULI}; "
            'ask for fewer "locations", or choose suits with "where"'
        )
    return stimuli, _practice(pd.concat(spare), "height", plan.practice, chance)


def by_confidence(targets: pd.DataFrame, plan: StudyPlan) -> Drawn:
    """Frames that are spread over the range of confidence."""
    chance, confidence = random.Random(plan.seed), targets.confidence.to_numpy()
    time_s, file = targets.time_s.to_numpy(float), pd.factorize(targets.get("file", targets.frame))[0]
    free, chosen = np.ones(len(targets), bool), list[int]()
    for part in range(plan.stimuli):
        if not free.any():
            apart = f" that are {plan.apart_s:g} s apart" if np.isfinite(time_s).any() else ""
            raise InvalidError(
                f"stimuli: the draw found only {part} frames with one {plan.label}{apart}; ask for fewer"
                + ', or lower "apart_s"' * bool(apart)
            )
        chosen.append(pick := _from_part(confidence, free, part, plan.stimuli, chance))
        # Neighbouring frames of a video are all but the same picture.
        free &= ~((file == file[pick]) & (abs(time_s - time_s[pick]) < plan.apart_s))
    return targets.iloc[sorted(chosen)], _practice(targets[free], "confidence", plan.practice, chance)


def _practice(spare: pd.DataFrame, over: str, count: int, chance: random.Random) -> pd.DataFrame:
    """Never a stimulus, since a participant would then know where to look."""
    if len(spare) < count:
        raise InvalidError(f"practice: the stimuli leave {len(spare)} other pictures, not {count}; ask for fewer")
    return spare.iloc[_spread(spare[over].to_numpy(), count, chance)]


def _spread(values: NDArray[np.float64], count: int, chance: random.Random) -> list[int]:
    free = np.ones(len(values), bool)
    return [_from_part(values, free, part, count, chance) for part in range(count)]


def _from_part(
    values: NDArray[np.float64], free: NDArray[np.bool_], part: int, parts: int, chance: random.Random
) -> int:
    """Takes from `free` the one nearest to a random point in this one of the range's equal parts."""
    aim = values.min() + np.ptp(values) * (part + chance.random()) / parts
    distance = np.where(free, abs(values - aim), np.inf)
    pick: int = chance.choice(np.flatnonzero(distance == distance.min()).tolist())
    free[pick] = False
    return pick
