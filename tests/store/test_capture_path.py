"""Uploads and scenes neither fill the disk nor do slow work under a lock that capture needs."""

import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from labd.core.errors import TooLargeError
from tests.lab import until
from tests.store.filling import add_trial, make_run

MEBIBYTE = 2**20


def limit_disk(files, capacity_bytes):
    def get_free_bytes():
        paths = [*files.incoming.iterdir(), *files.every()]
        return capacity_bytes - sum(path.stat().st_blocks * 512 for path in paths)

    files.free_bytes = get_free_bytes


def test_an_upload_in_progress_has_reserved_its_whole_size(api):
    files = api.house.files
    limit_disk(files, 5 * MEBIBYTE)
    may_finish = threading.Event()

    def stream_content():
        yield b"a" * MEBIBYTE
        assert may_finish.wait(30)
        yield b"a" * 2 * MEBIBYTE

    with ThreadPoolExecutor() as pool:
        headers = {"Content-Length": str(3 * MEBIBYTE)}
        first = pool.submit(api.connection.json, "POST", "/v1/assets?name=a", content=stream_content(), headers=headers)
        try:
            until(lambda: files.free_bytes() < 5 * MEBIBYTE)
            for content in (b"b" * 3 * MEBIBYTE, iter([b"b" * MEBIBYTE] * 3)):  # With and without a Content-Length.
                with pytest.raises(TooLargeError, match="min_free_gb"):
                    api.connection.json("POST", "/v1/assets?name=b", content=content)
        finally:
            may_finish.set()
    assert files.read(first.result()["sha256"]) == b"a" * 3 * MEBIBYTE
    assert list(files.incoming.iterdir()) == []


def test_an_upload_is_synced_before_it_waits_for_the_lock_of_the_recorder(api, monkeypatch):
    synced_sizes = []
    fsync = os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (fsync(file), synced_sizes.append(os.fstat(file).st_size)))
    with ThreadPoolExecutor() as pool, api.house.files.guard:
        upload = pool.submit(api.connection.json, "POST", "/v1/assets?name=a", content=b"a" * 12345)
        until(lambda: 12345 in synced_sizes)
    assert upload.result()["bytes"] == 12345


def test_the_database_can_be_written_while_the_frame_of_a_scene_is_fetched(api):
    house = api.house
    [sha256] = house.files.put([b"frame"])
    add_trial(house.database, make_run(house.database, [{"level": 5.0}]), 1, [sha256])
    house.files.unlink([sha256])

    def fetch_frame(hashes):
        with closing(sqlite3.connect(house.database.engine.url.database, timeout=0)) as connection:
            connection.execute("BEGIN IMMEDIATE")
        house.files.put_copy(sha256, [b"frame"])

    house.files.fetch = fetch_frame
    view = {"frame": 1, "objects": [{"class": "cup", "box": [1, 2, 30, 40]}]}
    api.connection.json("PUT", "/v1/scenes/desk", json={"cameras": {"cam": view}})
    [picture] = api.connection.json("GET", "/v1/assets")
    assert (picture["sha256"], picture["bytes"]) == (sha256, 5)
