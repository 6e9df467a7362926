"""A Mac writes an accent as a character of its own, and Windows has other encodings."""

import pytest

from labd.core.classes import spell
from labd.core.errors import InvalidError
from labd.detectors.weights import class_names
from labd.twin.photos import read_sheet


def test_a_detectors_classes_are_read_as_a_label_files_are(tmp_path):
    (file := tmp_path / "mine.names").write_text("cafe\u0301\N{NO-BREAK SPACE}cup\r\nmug", "utf-16")
    assert spell(class_names(file, 2, "mine")) == ("café cup", "mug")
    file.write_text("café cup\nmug", "cp1252")
    with pytest.raises(InvalidError, match=r"mine\.names: line 1: this is not UTF-8"):
        class_names(file, 2, "mine")


def test_a_twins_photo_is_found_however_its_accent_is_written(tmp_path):
    photos = [tmp_path / "gru\u0308n.png", tmp_path / "rot.png"]
    for photo in photos:
        photo.touch()
    (tmp_path / "lights.csv").write_text("file,lamp\ngrün.png,1\nrot.png,2", "utf-8")
    assert [file for _, [file] in read_sheet(tmp_path / "lights.csv")] == photos
