import numpy as np
import pytest
from PIL import Image

from labd.analysis.overlap import overlap
from labd.camouflage.cutouts import cut_out
from labd.core.plans.photosim import FigureRequest
from labd.core.scoring import Recipe, ScoreTask, Source
from labd.detectors import darknet_cfg, libraries, loaded
from labd.detectors.pipeline import score_files
from labd.imaging import sources
from labd.imaging.prints import as_png
from labd.imaging.threads import POOL
from labd.worker.scoring import describe, score
from tests.detectors.reference import unpack
from tests.detectors.test_darknet import ODDITIES, write_random_weights

BYSTANDER = (600, 330, 688, 530)
GRAPHS = {
    "oddities": ODDITIES,
    "tiny": """[net] width=96 height=64 channels=3
[convolutional] filters=8 size=3 stride=1 pad=1 activation=leaky
[maxpool] size=2 stride=2
[convolutional] filters=8 size=3 stride=2 pad=1 activation=leaky
[route] layers=-1 groups=2 group_id=1
[maxpool] size=2 stride=2
[maxpool] size=2 stride=1
[convolutional] filters=6 size=3 stride=1 pad=1 activation=linear
[yolo] mask=0 anchors=10,14 classes=1 num=1 scale_x_y=1.05
[route] layers=-3
[upsample] stride=2
[route] layers=-1,2
[convolutional] filters=6 size=3 stride=1 pad=1 activation=linear
[yolo] mask=0 anchors=10,14 classes=1 num=1
""".replace(" ", "\n"),
}


def placed(background, figure, *box):
    return Source(background, width=1000, recipe=Recipe("photosim/1", {"box": list(box)}, {"figure": figure}))


@pytest.fixture(scope="module")
def stage(photos, tmp_path_factory):
    """The person; a wood in which one such stands already; and a figure that is all but invisible."""
    folder = tmp_path_factory.mktemp("stage")
    person = cut_out({"file": photos / "person.png", "mask": photos / "person_mask.png"}).dressed(None, False)
    (folder / "person").write_bytes(as_png(person))
    (folder / "ghost").write_bytes(as_png(person // np.uint8([1, 1, 1, 25])))
    crowded = POOL.submit(sources.read, placed(photos / "forest.png", folder / "person", *BYSTANDER)).result()
    (folder / "crowded").write_bytes(as_png(crowded))
    return folder


def best_on(scoring, box):
    boxes = unpack(scoring)
    return boxes[overlap(boxes[:, :4].astype(float), np.array(box, float)) >= 0.3, 4].max(initial=0)


def both(model, models, files):
    """The scorings of a photosim run, and those that any other run would give the same pixels."""
    identity = describe(FigureRequest(model, 0.0001, None, ("person",), 0.03), models)
    return score(ScoreTask(identity, models, files)).scorings, score_files(*loaded.load(identity, models), files)


@pytest.mark.parametrize("model", ["yolov4-tiny", "yolo11n"])
def test_a_bystander_neither_scores_a_hit_nor_suppresses_one(models, stage, model):
    beside = (675, 430, 719, 530)
    over = [(610, 330, 698, 530), (600, 340, 688, 540), (605, 370, 675, 530), BYSTANDER]
    files = [placed(stage / "crowded", stage / "person", *beside)]
    files += [placed(stage / "crowded", stage / "ghost", *box) for box in over]
    (*ours, in_front), (*plain, _) = both(
        model, models, [*files, placed(stage / "crowded", stage / "person", *BYSTANDER)]
    )
    assert best_on(in_front, BYSTANDER) > 0.8
    assert best_on(plain[0], beside) < 0.05
    assert best_on(ours[0], beside) > 0.5
    assert best_on(ours[0], BYSTANDER) == 0
    for box, own, usual in zip(over, ours[1:], plain[1:], strict=True):
        assert best_on(usual, box) > 0.8
        assert best_on(own, box) < 0.05


@pytest.mark.parametrize("model", ["yolov4-tiny", "yolo11n"])
def test_a_background_that_was_missing_is_scored_once_it_is_back(models, photos, stage, tmp_path, model):
    identity = describe(FigureRequest(model, 0.0001, None, ("person",), 0.03), models)
    task = ScoreTask(identity, models, [placed(tmp_path / "wood", stage / "person", *BYSTANDER)])
    assert "cannot be read" in score(task).scorings[0].error
    (tmp_path / "wood").symlink_to(photos / "forest.png")
    assert best_on(score(task).scorings[0], BYSTANDER) > 0.5


def test_windows_give_the_boxes_of_whole_frames_even_at_the_edges(models, photos, stage):
    boxes = [(0, 0, 88, 200), (912, 362, 1000, 562), (0, 462, 44, 562), (500, 300, 526, 360), (513, 300, 539, 360)]
    files = [placed(photos / "forest.png", stage / "person", *box) for box in boxes]
    identity = describe(FigureRequest("yolov4-tiny", 0.0001, None, None, 1), models)
    with libraries.building():
        from labd.camouflage import scoring
    windowed, whole = (scoring.score(ScoreTask(identity, models, files), each).scorings for each in (True, False))
    for ours, expected in zip(windowed, whole, strict=True):
        assert len(unpack(expected)) > 1
        assert (abs(unpack(ours) - unpack(expected)) <= [0.01] * 4 + [1e-4, 0]).all()


@pytest.mark.parametrize("name", GRAPHS)
def test_every_kind_of_layer_computes_a_window_as_it_does_the_whole(tmp_path, name):
    with libraries.building():
        import torch

        from labd.detectors.darknet_network import DarknetNetwork
        from labd.detectors.darknet_window import NOTHING, Window, Windowed
    write_random_weights(GRAPHS[name], tmp_path / "weights")
    network = DarknetNetwork(darknet_cfg.parse(GRAPHS[name]), (tmp_path / "weights").read_bytes(), (64, 96))
    random = np.random.default_rng(0)
    known = random.integers(0, 256, (64, 96, 3), np.uint8)
    windowed = Windowed(network, known)

    def anywhere():
        (left, right), (top, bottom) = (sorted(random.choice(side + 1, 2, False).tolist()) for side in (96, 64))
        return Window(left, top, right, bottom)

    for changed in [NOTHING, Window(0, 0, 96, 64), Window(95, 63, 96, 64), *(anywhere() for _ in range(30))]:
        pictures, wanted = np.stack([known, known]), anywhere()
        part = pictures[:, changed.top : changed.bottom, changed.left : changed.right]
        part[:] = random.integers(0, 256, part.shape)
        [whole] = network(torch.from_numpy(pictures))
        for ours, expected in zip(windowed.run(pictures, changed, wanted), whole.numpy(), strict=True):
            twins = np.isclose(ours.T[:, None], expected.T, rtol=1e-4, atol=1e-4).all(axis=2)
            inside = ((wanted[:2] <= expected[:2].T) & (wanted[2:] >= expected[:2].T)).all(axis=1)
            assert twins.any(axis=1).all()
            assert twins.any(axis=0)[inside].all()


def test_a_frame_is_the_background_with_the_lit_figure_and_nothing_else(tmp_path):
    Image.new("RGB", (1000, 40), (10, 20, 30)).save(tmp_path / "ground.png")
    Image.new("RGBA", (8, 16), (200, 100, 50, 255)).save(tmp_path / "figure.png")
    source = placed(tmp_path / "ground.png", tmp_path / "figure.png", 5, 10, 9, 18)
    source.recipe.values["gain"] = [2, 0.5, 1]
    expected = np.full((40, 1000, 3), (10, 20, 30))
    expected[10:18, 5:9] = 255, 50, 50
    assert np.array_equal(POOL.submit(sources.read, source).result(), expected)
