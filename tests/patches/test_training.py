from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from labd.core.plans.patch import Variation
from labd.core.scoring import Source
from labd.core.truth import TrueBox
from labd.detectors import libraries
from labd.patches import losses
from labd.patches.descent import Descent
from labd.patches.places import EXACT
from labd.patches.sheets import Sheets
from labd.patches.task import Brief, Example
from labd.patches.training import Trainer
from labd.patches.views import Photos
from tests.detectors.reference import identify

WOMAN = TrueBox("person", 167, 162, 478, 628)


@pytest.fixture(scope="module")
def brief(weights, portrait):
    detector, examples = identify("yolov4-tiny", weights, size=160), [Example(Source(portrait), 481, 640, [WOMAN])]
    return Brief(detector, weights, "local", examples, True, 0.25, Variation(), 32, 1, 1, 2, 5, 40, None)


def trainer(brief, device="cpu"):
    with libraries.building():
        return Trainer(brief, device)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_training_hides_its_target(brief, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    progress = trainer(brief, device).train(None, 1000)
    assert device in progress.runtime and progress.curve["step"][-1] == progress.steps == 40
    assert np.mean(progress.curve["confidence"][-10:]) < np.mean(progress.curve["confidence"][:2]) - 0.3


def test_a_budget_in_time_goes_on_from_what_a_checkpoint_has_spent(brief, tmp_path):
    first = trainer(replace(brief, steps=None, budget_s=1000)).train(None, 0)
    assert (first.steps, first.patch) == (1, None)
    (saved := tmp_path / "checkpoint").write_bytes(first.checkpoint)
    again = trainer(replace(brief, steps=None, budget_s=first.spent_s)).train(saved, 1000)
    assert again.steps == 1 and again.patch


@pytest.mark.parametrize("seed", range(8))
def test_tiles_fill_the_sheet_and_their_boxes_and_patches_lie_on_the_objects(brief, tmp_path, seed):
    picture = np.zeros((600, 900, 3), np.uint8)
    picture[200:440, 600:780] = 255
    cv2.imwrite(file := tmp_path / "box.png", picture)
    example = Example(Source(file), 900, 600, [TrueBox("person", 600, 200, 780, 440)])
    own = replace(brief, examples=[example], one_scene=False, variation=EXACT, side=0.2)
    sheets, rng = Sheets(own, lambda _: ((400, 400), (400, 400))), np.random.default_rng(seed)
    patch, covered = torch.zeros(3, 8, 8), np.zeros((400, 400))
    patch[:, :, 4:] = 0.2  # Its right half.
    for tile in sheets.lay(np.ones(1), rng):
        covered[tile.rows, tile.columns] += 1
        image = Photos(own, sheets).draw(tile, patch, rng).mean(0).numpy()
        x1, y1, x2, y2 = tile.boxes[0] - (tile.columns.start, tile.rows.start) * 2
        rows, columns = np.nonzero(image > 0.6)
        assert (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) == pytest.approx((x1, y1, x2, y2), abs=2)
        # The patch is 60 px of the picture: a third of the box across, stretched with it, and never mirrored.
        across = image[round((y1 + y2) / 2), round(x1) + 2 : round(x2) - 2]
        assert (across < 0.6).sum() == pytest.approx((x2 - x1) / 3, abs=2)
        assert across[across < 0.6][3] < 0.01 < across[across < 0.6][-4]
    assert (covered == 1).all()


def test_a_global_step_has_the_same_size_however_large_the_gradient_and_stays_in_range():
    gradient = torch.randn(3, 32, 32, generator=torch.Generator().manual_seed(0))
    small, large = Descent.from_grey(32, "cpu"), Descent.from_grey(32, "cpu")
    small.step(gradient, 0, by_sign=True)
    large.step(gradient * 1024, 0, by_sign=True)
    assert torch.equal(small.patch, large.patch) and ((small.patch - 0.5) * gradient).sum() < 0
    for _ in range(200):
        large.step(gradient, 0, by_sign=True)
    assert (large.patch.min(), large.patch.max()) == (0, 1)


@pytest.mark.parametrize(("color", "prints"), [((128,) * 3, True), ((200, 120, 90), True), ((0, 255, 0), False)])
def test_only_colours_that_ink_cannot_make_are_unprintable(color, prints):
    assert (losses.unprintable(torch.tensor(color).view(3, 1, 1) / 255) == 0) == prints


@pytest.mark.parametrize(("term", "measure"), [("smoothness", losses.roughness), ("printability", losses.unprintable)])
def test_each_term_does_what_its_name_says(brief, term, measure):
    patches = (
        trainer(replace(brief, steps=12, batch=1, **{term: weight})).train(None, 1000).patch for weight in (0, 100)
    )
    without, heavy = (cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR_RGB) for png in patches)
    assert measure(torch.tensor(heavy).permute(2, 0, 1) / 255) < 0.7 * measure(
        torch.tensor(without).permute(2, 0, 1) / 255
    )


def test_the_global_loss_lowers_true_boxes_and_raises_false_ones():
    anchors = torch.tensor([(0, 0, 10, 10), (50, 50, 60, 60), (80, 80, 90, 90)], dtype=torch.float32)
    scores = torch.tensor([[0.8], [0.2], [0.1]], requires_grad=True)
    verdict = losses.misleading(anchors, scores, anchors[:1], torch.tensor([0]))
    assert torch.autograd.grad(verdict.loss.sum(), scores)[0].sign().flatten().tolist() == [1, -1, -1]
    assert verdict.confidence.item() == pytest.approx(0.8)


@pytest.mark.parametrize("decoys", [True, False])
def test_a_small_box_on_the_target_counts_against_the_patch_only_without_decoys(decoys):
    anchors = torch.tensor([(0, 0, 100, 200), (40, 90, 60, 110), (150, 0, 170, 20)], dtype=torch.float32)
    scores = torch.full((3, 1), 0.6, requires_grad=True)
    verdict = losses.hiding(anchors, scores, anchors[:1], torch.tensor([0]), decoys)
    assert (torch.autograd.grad(verdict.loss.sum(), scores)[0] > 0).flatten().tolist() == [True, not decoys, False]
