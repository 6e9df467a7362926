import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.core.errors import InvalidError, LabdError, TooLargeError
from labd.labels.archive import MAX_BYTES, MAX_ENTRIES
from labd.labels.reading import Index, read_labels, unpack

EXPORT = {"labels\\a.txt": b"0 0.5 0.5 0.2 0.2", "classes.txt": b"cup", "a.jpg": b"\xff\xd8", "__MACOSX/._a.txt": b"\0"}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, method, 1)
    return stream.getvalue()


def test_a_zip_gives_its_label_files_and_any_other_file_itself():
    files = unpack("set.zip", zipped(EXPORT))
    assert list(files) == ["set.zip/labels\\a.txt", "set.zip/classes.txt"]
    assert Index(read_labels(files)).find("a.jpg").boxes[0].label == "cup"
    assert unpack("a.json", b"{}") == {"a.json": b"{}"}


def test_a_zip_beyond_the_limits_is_refused():
    with pytest.raises(TooLargeError, match="128 MiB"):
        unpack("a.zip", zipped({"a.txt": bytes(MAX_BYTES // 2), "b.txt": bytes(MAX_BYTES // 2 + 1)}))
    with pytest.raises(TooLargeError, match="100,000 entries"):
        unpack("a.zip", zipped(dict.fromkeys(map(str, range(MAX_ENTRIES + 1)), b""), zipfile.ZIP_STORED))
    with pytest.raises(InvalidError, match="another method"):
        unpack("a.zip", zipped(EXPORT, zipfile.ZIP_BZIP2))
    with pytest.raises(InvalidError, match="no label file"):
        unpack("a.zip", zipped({"a.jpg": b""}))


@given(st.integers(1, 255))
def test_a_damaged_zip_gives_a_message_or_undamaged_contents(flip):
    whole = zipped(EXPORT)
    for place in range(4, len(whole)):
        try:
            files = unpack("a.zip", whole[:place] + bytes([whole[place] ^ flip]) + whole[place + 1 :])
        except LabdError as error:
            assert str(error).startswith("a.zip: ")
        else:
            assert set(files.values()) <= set(EXPORT.values())


@pytest.mark.parametrize(
    ("keys", "image", "key"),
    [
        (["a.jpg", "A.jpg"], "A.jpg", "A.jpg"),
        (["Day\\A.JPG", "night/a.jpg", "day/more/a.jpg"], "./day/a.jpg", "Day\\A.JPG"),
        (["x/a.jpg", "x/a.png"], "a.png", "x/a.png"),
        (["labels/train/1", "labels/val/1"], "images/val/1.jpg", "labels/val/1"),
        (["shot.1", "shot.2"], "shot.2.png", "shot.2"),
        (["gru\u0308n.jpg"], "grün.jpg", "gru\u0308n.jpg"),
        (["shot 9.41 PM.png"], "shot 9.41\N{NARROW NO-BREAK SPACE}PM.png", "shot 9.41 PM.png"),
        (["1975dcba-a.jpg", "3710f43e-a.jpg"], "3710f43e-a.jpg", "3710f43e-a.jpg"),
        (["a.jpg"], "3710f43e-a.jpg", "a.jpg"),
        (["1975dcba-a.jpg"], "3710f43e-a.jpg", None),
        (["20240131-a.jpg"], "a.jpg", None),
        (["ba.jpg"], "a.jpg", None),
        (["labels/0f6142fb__a"], "a.jpg", "labels/0f6142fb__a"),
        (["0f6142fb__photos%5CMy%20desk"], "my desk.jpg", "0f6142fb__photos%5CMy%20desk"),
        (["0f6142fb-redblue_1.jpg"], "red+blue (1).jpg", "0f6142fb-redblue_1.jpg"),
        (["redblue.jpg"], "red+blue.jpg", None),
        (["labels/train/1"], "val/1.jpg", None),
        (["labels/train/1", "labels/val/1"], "valid/1.jpg", "labels/val/1"),
        (["day1/a.jpg"], "day2/a.jpg", None),
        (["bright/a.jpg", "dark/b.jpg"], "dark/a.jpg", None),
        (["a.jpg", "dark/b.jpg"], "dark/a.jpg", "a.jpg"),
        (["C:/old/photos/a.jpg"], "tuesday/a.jpg", "C:/old/photos/a.jpg"),
    ],
)
def test_an_image_is_found_by_path_then_name_then_stem(keys, image, key):
    assert Index({each: each for each in keys}).find(image) == key


@pytest.mark.parametrize("keys", [["day/a.jpg", "night/a.jpg"], ["1975dcba-a.jpg", "3710f43e-a.jpg"]])
def test_two_equally_good_matches_are_an_error(keys):
    with pytest.raises(InvalidError, match="could be"):
        Index({key: key for key in keys}).find("a.jpg")
