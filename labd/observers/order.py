"""The order of one participant's trials."""

import random
from collections.abc import Sequence
from typing import TypedDict


class Planned(TypedDict):
    trial: int
    block: int
    repeat: int
    stimulus: int
    mirrored: bool


def trials_of(stimuli: Sequence[int], practice: Sequence[int], repeats: int, blocks: int, seed: str) -> list[Planned]:
    """Practice, then one shuffled pass over the stimuli for each repeat. Half of a stimulus's repeats are mirrored."""
    chance = random.Random(seed)
    sides = {each: chance.sample([False, True] * ((repeats + 1) // 2), repeats) for each in stimuli}
    order: list[int] = []
    for _ in range(repeats):
        one_pass = chance.sample(stimuli, len(stimuli))
        if order[-1:] == one_pass[:1]:  # The same picture twice running would be no search.
            one_pass.reverse()
        order += one_pass
    shown = [(0, 1, each, chance.random() < 0.5) for each in chance.sample(practice, len(practice))]
    for index, each in enumerate(order):
        repeat = index // len(stimuli)
        shown.append((1 + index * blocks // len(order), 1 + repeat, each, sides[each][repeat]))
    return [
        Planned(trial=trial, block=block, repeat=repeat, stimulus=stimulus, mirrored=mirrored)
        for trial, (block, repeat, stimulus, mirrored) in enumerate(shown, 1)
    ]
