"""The tasks that match digital colour changes to physical frames, as the patch paper does."""

from typing import Any, Literal

import torch

from labd.core.errors import TooLargeError
from labd.core.scoring import Source
from labd.imaging import sources
from labd.imaging.tensors import use_threads
from labd.twin import matching, network

MOST_TARGETS = 512


def match(
    baseline: Source, targets: list[Source], how: Literal["direct", "network"], seed: int, epochs: int = 500
) -> list[dict[str, Any]]:
    """For each target: the arguments of `jitter`, its `mse` in units of the targets' variance, and any `split`."""
    if len(targets) > MOST_TARGETS:
        raise TooLargeError(f"at most {MOST_TARGETS} frames are matched at once, not {len(targets)}")
    if not targets:
        return []
    use_threads(1)  # Its tensors are too small to share.
    start = matching.small(sources.read(baseline))
    wanted = torch.stack([matching.small(sources.read(target)) for target in targets])
    split = network.splits(len(targets), seed) if how == "network" else []
    if split:
        found = network.trained(start, wanted, split, seed, epochs)
    else:
        found = torch.stack([matching.direct(start, target) for target in wanted])
    _, spread = network.standard(wanted)
    return [
        dict(zip(matching.NAMES, own.tolist(), strict=True))
        | {"mse": float(((matching.changed(start, own[None]) - target) / spread).square().mean())}
        | ({"split": split[index]} if split else {})
        for index, (own, target) in enumerate(zip(found, wanted, strict=True))
    ]


def brightness_gains(baseline: Source, lumas: list[float]) -> list[float]:
    """The gain that gives the baseline each mean luma, clipping included."""
    return list(map(matching.brightness_gain(sources.read(baseline)), lumas))
