import io
import zipfile

import pytest

from labd.client import plans


class RecordingConnection:
    def __init__(self):
        self.uploads = {}

    def json(self, method, route, params, content, timeout):
        self.uploads[params["name"]] = content if isinstance(content, bytes) else content.read()
        return {"id": len(self.uploads)}


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(name)


def upload_plan(directory, text):
    (directory / "plan.yaml").write_text(text)
    connection = RecordingConnection()
    plans.prepare(connection, directory / "plan.yaml")
    return connection.uploads


@pytest.mark.parametrize("entry", ["images", "images/*", "images/**/*"])
@pytest.mark.parametrize(
    "template",
    ["{{kind: media, files: [{}]}}", "{{kind: patch, method: local, target: person, detector: yolo11n, images: [{}]}}"],
)
def test_every_file_is_uploaded_or_reported(tmp_path, caplog, template, entry):
    media = ["a.jpg", "b.JFIF", "c.avif", "d.mpo", "e.heic", "f.dng", "g.mts"]
    others = [".hidden.jpg", "0001", "h.xyz", "notes.txt"]
    create_files(tmp_path / "images", *media, *others)
    assert sorted(upload_plan(tmp_path, template.format(entry))) == media
    assert [name for name in media + others if name in caplog.text] == others


def test_a_directory_that_a_pattern_matches_is_reported(tmp_path, caplog):
    create_files(tmp_path, "images/a.jpg", "images/night.jpg/b.jpg")
    assert list(upload_plan(tmp_path, "{kind: media, files: [images/*]}")) == ["a.jpg"]
    assert "night.jpg (a pattern does not descend" in caplog.text


def test_linked_directories_are_read_once(tmp_path):
    create_files(tmp_path, "images/a.jpg", "elsewhere/b.jpg")
    (tmp_path / "images/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "images/cycle").symlink_to(tmp_path / "images")
    assert sorted(upload_plan(tmp_path, "{kind: media, files: [images]}").values()) == [
        b"elsewhere/b.jpg",
        b"images/a.jpg",
    ]


def test_files_that_another_field_uses_are_not_reported(tmp_path, caplog):
    create_files(tmp_path, "data/a.jpg", "data/a.txt", "data/factors.csv", "data/b.xlsx")
    uploads = upload_plan(tmp_path, "{kind: media, files: [.], truth: [data], factors: data/factors.csv}")
    assert "a.txt" in zipfile.ZipFile(io.BytesIO(uploads["data"])).namelist()
    [message] = caplog.messages
    assert "b.xlsx" in message
