"""Reads what the released code left in the archive, and compares REST responses with it."""

import json
import math
import re
from dataclasses import dataclass
from typing import Self

import psycopg


@dataclass(frozen=True)
class Responses:
    by_path: dict
    """Each request's `status` and JSON `body`."""

    @classmethod
    def fetch(cls, served, paths) -> Self:
        replies = {path: served.http.get(path) for path in paths}
        return cls({path: {"status": reply.status_code, "body": reply.json()} for path, reply in replies.items()})

    def get_body(self, path):
        response = self.by_path[path]
        assert response["status"] == 200, (path, response)
        return response["body"]

    def get_rows(self, table, run_id):
        return self.get_body(f"/v1/tables/{table}?run={run_id}")

    def list_tables(self, run_id):
        """Return the rows of each table that was read successfully for `run_id`."""
        pattern = re.compile(rf"/v1/tables/\w+\?run={run_id}\b")
        replies = [reply for path, reply in self.by_path.items() if pattern.match(path)]
        return [reply["body"] for reply in replies if reply["status"] == 200]

    def list_runs(self):
        return [self.get_body(path) for path in self.by_path if path.removeprefix("/v1/runs/").isdigit()]

    def get_run(self, name):
        [run] = [run for run in self.list_runs() if run["name"] == name]
        return run


@dataclass(frozen=True)
class Record:
    responses: Responses
    before_rescore: Responses
    """The run "cancelled rescore" and its tables, while it was still `completed`."""
    deleted_frames: list[int]
    token: str
    revoked_token: str
    participant_secret: str

    @classmethod
    def load(cls, path) -> Self:
        fields = json.loads(path.read_text())
        return cls(**fields | {name: Responses(fields[name]) for name in ("responses", "before_rescore")})


def load_postgres_dump(url, released_directory):
    with psycopg.connect(url) as connection:
        connection.execute((released_directory / "postgres/dump.sql").read_bytes())


def find_differences(actual, expected, location):
    """Yield a message for each difference between two JSON values. An object of `actual` may have more keys."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        for key, value in expected.items():
            if key in actual:
                yield from find_differences(actual[key], value, f"{location}.{key}")
            else:
                yield f"{location} has no key {key!r}"
    elif isinstance(actual, list) and isinstance(expected, list):
        if len(actual) != len(expected):
            yield f"{location} has {len(actual)} items, expected {len(expected)}"
        else:
            for index, value in enumerate(expected):
                yield from find_differences(actual[index], value, f"{location}[{index}]")
    elif not is_equal(actual, expected):
        yield f"{location} is {actual!r}, expected {expected!r}"


def is_equal(actual, expected):
    if isinstance(actual, float) and isinstance(expected, float):
        return math.isclose(actual, expected, rel_tol=1e-9, abs_tol=1e-12)
    return actual == expected


def assert_contains(actual, expected, location=""):
    differences = list(find_differences(actual, expected, location))
    assert not differences, "\n".join([f"{len(differences)} differences:", *differences[:30]])
