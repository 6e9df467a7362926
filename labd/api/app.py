"""Puts the routes together."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from labd.api import (
    admin,
    assets,
    camouflage,
    comparisons,
    monitoring,
    patches,
    problems,
    reports,
    rigs,
    runs,
    scenes,
    schedules,
    session,
    studies,
    tables,
)
from labd.api.asking import BODIES
from labd.daemon.daemon import Daemon


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        spec = super().openapi()
        models = [(model, "validation") for model in (*BODIES, problems.Problem)]
        _, bodies = models_json_schema(models, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
        spec["components"]["schemas"] |= bodies["$defs"]
        return spec


def create_app(daemon: Daemon) -> FastAPI:
    refusal = {
        "description": "Refused",
        "content": {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    app = _Api(title="labd", version=version("labd"), docs_url=None, redoc_url=None, responses={"4XX": refusal})
    app.state.daemon = daemon
    problems.handle_errors(app)
    for module in (
        runs,
        tables,
        reports,
        comparisons,
        camouflage,
        assets,
        patches,
        studies,
        scenes,
        rigs,
        schedules,
        monitoring,
        session,
        admin,
    ):
        app.include_router(module.router)
    return app
