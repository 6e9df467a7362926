import shutil
import struct

import numpy as np
import pytest

from benchmarks import peers
from labd.core.errors import InvalidError, LabdError, UnavailableError
from labd.detectors import darknet, darknet_cfg, loaded
from labd.detectors.cache import kept_folder
from labd.imaging.reading import read_rgb
from labd.worker.scoring import score
from tests.detectors.reference import assert_same_boxes, identify, scorings_of, task_for
from tests.detectors.repositories import serving

ODDITIES = """[net] width=96 height=64 channels=3
[convolutional] batch_normalize=1 filters=8 size=3 stride=2 pad=1 activation=mish
[convolutional] batch_normalize=1 filters=8 size=3 stride=2 pad=1 groups=2 activation=swish
[maxpool] size=5 stride=1
[convolutional] filters=8 size=1 stride=1 pad=1 activation=relu
[shortcut] from=-3 activation=linear
[maxpool] size=3 stride=2
[convolutional] filters=14 size=1 stride=1 pad=1 activation=logistic
[yolo] mask=0,2 anchors=10,14,23,27,37,58 classes=2 num=3 scale_x_y=2.0 new_coords=1
""".replace(" ", "\n")
"""What the papers' networks lack, and their relatives have."""


def write_random_weights(cfg, file):
    """Seeded, and scaled so that the signal neither dies nor saturates on its way through."""
    layers, random = darknet_cfg.parse(cfg).layers, np.random.default_rng(0)
    with file.open("wb") as stream:
        stream.write(struct.pack("<3iq", 0, 2, 0, 0))
        for index, layer in enumerate(layers):
            if layer.kind == "convolutional":
                inputs = (layers[index - 1].channels if index else 3) // layer.number("groups", 1)
                fan_in, count = inputs * layer.number("size", 1) ** 2, layer.channels
                parts = [random.normal(0, 0.1, count)]
                if layer.number("batch_normalize", 0):
                    parts += [random.uniform(0.8, 1.2, count), random.normal(0, 0.1, count)]
                    parts.append(random.uniform(0.8, 1.2, count))
                gain = 0.4 if layers[index + 1].kind == "shortcut" else 1.3
                parts.append(random.standard_normal(count * fan_in, np.float32) * gain / fan_in**0.5)
                stream.writelines(part.astype("<f4").tobytes() for part in parts)


@pytest.fixture
def tiny(shared_data, kept, folders):
    peers.link_yolov4_tiny(shared_data, kept, folders.models)
    return folders.models / "yolov4-tiny.cfg", folders.models / "yolov4-tiny.weights"


@pytest.fixture
def mine(folders):
    cfg, weights = folders.models / "mine.cfg", folders.models / "mine.weights"
    cfg.write_text(ODDITIES)
    write_random_weights(ODDITIES, weights)
    (folders.models / "mine.names").write_text("sofa\r\nmy part\r\n\r\n")
    return cfg, weights


def assert_same_rows(kept, folders, cfg, weights, photos):
    """Every anchor's box and scores: random weights give thousands of near ties, which NMS would settle by chance."""
    identity = identify(weights.name, folders)
    size = tuple(identity.settings["input_size"][::-1])
    with peers.in_opencv_4(kept, peers.opencv_rows, cfg, weights, size) as opencv:
        _, expected = opencv(photos)
    detector, runtime = loaded.load(identity, folders)
    assert runtime.name.startswith("openvino") or " cuda " in runtime.name
    for photo, (theirs, _) in zip(photos, expected, strict=True):
        ours = runtime.run([detector.prepare(read_rgb(photo))[0][None]])[0][0].T
        order, start = [], 0
        for head in (layer for layer in darknet_cfg.parse(cfg.read_text()).layers if layer.kind == "yolo"):
            count = int(len(head.anchors) * size[0] * size[1] / head.stride**2)
            order += list(start + np.arange(count).reshape(len(head.anchors), -1).T.ravel())  # OpenCV's is by cell.
            start += count
        assert theirs[:, 5:].std() > 0.02, "the scores are too alike to show a fault"
        np.testing.assert_allclose(ours[order, 4:], theirs[:, 5:], atol=1e-4)
        np.testing.assert_allclose(ours[order, :4], theirs[:, :4] * (size * 2), atol=0.01, rtol=1e-3)


def test_yolov4_tiny_matches_opencv(tiny, kept, folders, photos, frames):
    with peers.in_opencv_4(kept, peers.opencv_boxes, *tiny) as opencv:
        assert_same_boxes(scorings_of("yolov4-tiny", folders, photos + frames), opencv(photos + frames)[1])


def test_the_camouflage_papers_settings_match_opencv_at_another_size(tiny, kept, folders, photos):
    scorings = scorings_of("yolov4-tiny", folders, photos, 0.0001, size=320, classes=("person",), nms_iou=0.03)
    with peers.in_opencv_4(kept, peers.opencv_boxes, *tiny, (320, 320), 0.03, 0.0001) as opencv:
        assert_same_boxes(scorings, [boxes[boxes[:, 5] == 0] for boxes in opencv(photos)[1]], 0.0001)


@pytest.mark.parametrize("name", ["yolov3", "yolov3-tiny"])
def test_yolov3s_graphs_match_opencv_on_random_weights(shared_data, kept, folders, photos, name):
    cfg = shutil.copyfile(shared_data / f"models/{name}.cfg", folders.models / f"{name}.cfg")
    shutil.copyfile(shared_data / "models/coco.names", folders.models / "coco.names")
    made = kept_folder(kept / f"random-{name}", lambda draft: write_random_weights(cfg.read_text(), draft / "weights"))
    cfg.with_suffix(".weights").symlink_to(made / "weights")
    assert_same_rows(kept, folders, cfg, cfg.with_suffix(".weights"), photos[:2])


def test_a_labs_own_graph_matches_opencv(mine, kept, folders, photos):
    assert_same_rows(kept, folders, *mine, photos[:2])
    assert identify("mine.cfg", folders).labels == ("couch", "my part")


def test_gradients_reach_the_pixels(mine, folders):
    network = darknet.detector(identify("mine.weights", folders), folders).network()
    import torch

    pixels = torch.full((1, 64, 96, 3), 100.0, requires_grad=True)
    network(pixels)[0][:, 4:].max().backward()
    assert pixels.grad.abs().sum() > 0


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("[maxpool]", "[reorg]", r"layer 2, \[reorg\]: this kind of layer is not supported"),
        ("=mish", "=hard_mish", "the activation hard_mish is not supported"),
        ("groups=2", "dilation=2", "the option dilation is not supported"),
        ("from=-3", "from=-4", "differ in size"),
        ("from=-3", "from=9", "does not come before it"),
        ("classes=2", "classes=3", "has 14 filters, and needs 16"),
        ("width=96", "width=100", "multiples of 8"),
        ("channels=3", "channels=1", "RGB"),
        ("groups=2", "groups=4", "the cfg needs"),
        ("groups=2", "groups=1", "the weights are truncated"),
        ("[net]", "<html>", "neither a section nor an option"),
    ],
)
def test_what_cannot_be_computed_as_darknet_would_is_refused_by_name(mine, folders, old, new, reason):
    mine[0].write_text(ODDITIES.replace(old, new))
    with pytest.raises(InvalidError, match=reason):
        identify("mine.weights", folders)


@pytest.mark.parametrize(("name", "reason"), [("mine.cfg", "also needs mine.cfg"), ("mine.names", "list them")])
def test_a_missing_file_is_named(mine, folders, name, reason):
    (folders.models / name).unlink()
    with pytest.raises(InvalidError, match=reason):
        identify("mine.weights", folders)


def test_the_cfg_and_the_names_are_part_of_the_identity(mine, folders, frames):
    first = identify("mine.weights", folders)
    (folders.models / "mine.names").write_text("a\nb")
    renamed = identify("mine.weights", folders)
    mine[0].write_text(ODDITIES.replace("10,14", "11,14"))
    assert len({first.key, renamed.key, identify("mine.weights", folders).key}) == 3
    with pytest.raises(LabdError, match="changed"):
        score(task_for(renamed, folders, frames[:1]))


def test_a_built_in_name_is_downloaded_from_the_first_address_with_the_right_hash(tiny, folders, monkeypatch):
    pages = {f"/{file.name}": file.read_bytes() for file in folders.models.iterdir()}
    expected = identify("yolov4-tiny", folders)
    shutil.rmtree(folders.models)
    with serving(pages | {"/wrong": b"PK"}) as (address, asked):
        for name, (sha256, *_) in darknet.OFFICIAL.items():
            monkeypatch.setitem(darknet.OFFICIAL, name, (sha256, f"{address}/wrong", f"{address}/{name}"))
        assert identify("yolov4-tiny", folders) == identify("yolov4-tiny", folders) == expected
        assert sorted(asked) == sorted([*pages, *["/wrong"] * 3])
        with pytest.raises(UnavailableError, match=f"fetch .*{address}/yolov3.cfg and put it in"):
            identify("yolov3", folders)
    assert {f"/{file.name}" for file in folders.models.iterdir()} == pages.keys()


def test_a_built_in_name_takes_only_the_official_files(tiny, shared_data, folders):
    shutil.copyfile(shared_data / "models/yolov3.cfg", folders.models / "yolov3.cfg")
    (folders.models / "yolov3.weights").symlink_to(tiny[1])
    with pytest.raises(InvalidError, match=r"yolov3\.weights is not the official file"):
        identify("yolov3", folders)
