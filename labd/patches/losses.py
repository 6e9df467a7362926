"""What training lowers. The detector's terms take one sheet's anchors, whatever its family."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import ConvexHull
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_area, box_iou

from labd.analysis.matching import IOU

NEAR_IOU = 0.3
"""Under the IoU of a match, so that a patch gains little by merely pushing a box aside."""
INSIDE = 0.7
"""A box with this share of itself within a target's is on that target, whatever their IoU."""
SOFTNESS = 0.5
"""In logits: anchors about this far below an object's best one are pushed down with it."""
HIDDEN = -1.5
"""The logit, a confidence of 0.18, below which an object has less and less say."""
FALSE_ALARMS = 2
"""For each class."""
_ABSENT = -30.0

_INKS = [
    (255, 255, 255), (0, 174, 239), (236, 0, 140), (255, 242, 0),
    (237, 28, 36), (0, 166, 81), (46, 49, 146), (35, 31, 32),
]  # fmt: skip
"""In sRGB: paper; cyan, magenta and yellow; their three overprints; and black."""
_GAMUT = torch.tensor(ConvexHull(np.array(_INKS) / 255).equations, dtype=torch.float32)


class Verdict(NamedTuple):
    """Each has an entry for each true box."""

    loss: Tensor
    urgency: Tensor
    """From 0 to 1: the slope of the loss."""
    confidence: Tensor


def hiding(anchors: Tensor, scores: Tensor, boxes: Tensor, labels: Tensor, decoys: bool) -> Verdict:
    """A smooth hinge on each object's confidence.

    The easiest way to take a person's box away is to show smaller people on them. Without `decoys`, those count too.
    """
    overlaps, own = box_iou(boxes, anchors), scores.T[labels]
    counted = overlaps if decoys else overlaps.where(~_inside(boxes, anchors), 1)
    excess = _strongest(own, counted) - HIDDEN
    return Verdict(functional.softplus(excess), excess.detach().sigmoid(), _confidence(own, overlaps))


def _inside(boxes: Tensor, anchors: Tensor) -> Tensor:
    shared = (boxes[:, None, 2:].minimum(anchors[:, 2:]) - boxes[:, None, :2].maximum(anchors[:, :2])).relu().prod(2)
    return torch.as_tensor(shared > INSIDE * box_area(anchors))


def misleading(anchors: Tensor, scores: Tensor, boxes: Tensor, labels: Tensor) -> Verdict:
    """Both halves of a detector's loss, reversed: it should miss each object, and be surer of false ones."""
    overlaps, own, logits = box_iou(boxes, anchors), scores.T[labels], _logit(scores)
    true = _strongest(own, overlaps)
    loss = functional.softplus(true - HIDDEN)
    for label in sorted(set(labels.tolist())):
        alike = labels == label
        # A box has only its best class.
        rival = logits.index_fill(1, labels.new_tensor([label]), _ABSENT).amax(1)
        claim = logits[:, label] - (rival - logits[:, label] + 0.5).relu()
        free, bar = overlaps[alike].amax(0) < NEAR_IOU, true[alike].detach().max().clamp(min=-1) + 1
        for _ in range(FALSE_ALARMS):
            false, index = claim.where(free, 2 * _ABSENT).max(0)
            loss = loss + alike * functional.softplus(bar - false) / FALSE_ALARMS
            free = free & (box_iou(anchors[index][None], anchors)[0] < NEAR_IOU)
    return Verdict(loss / len(loss), torch.ones_like(loss) / len(loss), _confidence(own, overlaps))


def roughness(patch: Tensor) -> Tensor:
    """Total variation, rounded off at zero."""
    across, down = patch[:, 1:, 1:] - patch[:, 1:, :-1], patch[:, 1:, 1:] - patch[:, :-1, 1:]
    return (across**2 + down**2 + 1e-3).sqrt().mean()


def unprintable(patch: Tensor) -> Tensor:
    """How far its colours lie, on average, outside all that four inks can mix."""
    faces = _GAMUT.to(patch)
    return (faces[:, :3] @ patch.flatten(1) + faces[:, 3:]).amax(0).relu().mean()


def _strongest(own: Tensor, overlaps: Tensor) -> Tensor:
    """A soft maximum of the logits of each object's anchors."""
    near = (overlaps > NEAR_IOU).any(0).nonzero()[:, 0]
    logits = _logit(own[:, near]).where(overlaps[:, near] > NEAR_IOU, _ABSENT)
    return (functional.pad(logits, (0, 1), value=_ABSENT) / SOFTNESS).logsumexp(1) * SOFTNESS


def _confidence(own: Tensor, overlaps: Tensor) -> Tensor:
    return own.detach().where(overlaps >= IOU, 0).amax(1)


def _logit(scores: Tensor) -> Tensor:
    kept = scores.clamp(1e-12, 1 - 1e-6)
    return kept.log() - (-kept).log1p()
