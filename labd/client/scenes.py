"""`lab.scenes`."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

from labd.client import plans
from labd.client.connection import PATIENT, Connection
from labd.core.scenes import ImportedScene, Scene


class Scenes:
    """Each method that makes a scene gives an existing one its next version."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def latest(self) -> list[Scene]:
        return [Scene(**each) for each in self._connection.json("GET", "/v1/scenes")]

    def get(self, name: str) -> Scene:
        return self._call("GET", name)

    def save(self, name: str, content: plans.PlanSource) -> Scene:
        return self._call("PUT", name, body=plans.read(content))

    def detect(self, name: str, run: int, detector: str | None = None, ignore: list[str] | None = None) -> Scene:
        return self._call("POST", name, "/detect", {"run": run, "detector": detector, "ignore": ignore})

    def import_labels(self, name: str, *labels: str | Path, **options: Any) -> ImportedScene:
        """The options are `frame`, `camera`, `image` and `ignore`."""
        uploaded = [plans.upload_labels(self._connection, Path(each)) for each in labels]
        return ImportedScene(**self._request_json("POST", name, "/import", {"labels": uploaded, **options}))

    def register(self, name: str, run: int) -> Scene:
        return self._call("POST", name, "/register", {"run": run})

    def _call(self, method: str, name: str, action: str = "", body: object = None) -> Scene:
        return Scene(**self._request_json(method, name, action, body))

    def _request_json(self, method: str, name: str, action: str, body: object) -> Any:
        content = None if body is None else plans.body(body)
        path = f"/v1/scenes/{quote(name, safe='')}{action}"
        return self._connection.json(method, path, content=content, timeout=PATIENT)
