"""The example in docs/detectors.md, as a distribution of its own."""

import re
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from labd.core.errors import InvalidError
from labd.detectors import families
from labd.worker.scoring import score
from tests.detectors.reference import identify, scorings_of, task_for, unpack

PAGE = (Path(__file__).parents[2] / "docs/detectors.md").read_text()


def forget():
    """As a new worker process would."""
    for remembered in (families._installed, families._package, families._load):
        remembered.cache_clear()
    sys.modules.pop("glare", None)


@pytest.fixture
def record(tmp_path, monkeypatch):
    record = tmp_path / "site/lab_glare-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: lab-glare\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[labd.detectors]\nglare = glare\nbroken = labd_absent_module\n")
    (tmp_path / "site/glare.py").write_text(re.search(r"```python\n(# glare\.py.*?)```", PAGE, re.DOTALL)[1])
    monkeypatch.syspath_prepend(tmp_path / "site")
    forget()
    yield record
    forget()


def test_a_labs_own_detector_is_found_and_scores(record, folders, tmp_path):
    pixels = np.zeros((40, 60, 3), np.uint8)
    pixels[10:20, 30:45] = 204
    cv2.imwrite(tmp_path / "a.png", pixels)
    (scoring,) = scorings_of("glare:v1", folders, [tmp_path / "a.png"], floor=0.5)
    np.testing.assert_allclose(unpack(scoring), [[30, 10, 45, 20, 0.8, 0]], atol=1e-6)


def test_its_packages_version_is_pinned(record, folders):
    identity = identify("glare:v1", folders)
    (record / "METADATA").write_text((record / "METADATA").read_text().replace("1.0", "1.1"))
    forget()
    assert identify("glare:v1", folders).key != identity.key
    with pytest.raises(InvalidError, match=r"lab-glare 1\.0, which is no longer installed"):
        score(task_for(identity, folders, []))


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        ("glare:v1", {"nms_iou": 0.5}, "does not take nms_iou"),
        ("broken:a", {}, "cannot be imported.*labd_absent_module.*lab-glare 1.0"),
        ("glair:v1", {}, "or glare:NAME"),
    ],
)
def test_what_it_cannot_do_is_refused(record, folders, model, options, reason):
    with pytest.raises(InvalidError, match=reason):
        identify(model, folders, **options)
