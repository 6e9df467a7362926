"""The bench's web page and a study's: plain files, which use the same API as everyone else."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from labd.core.studies import PAGE

STATIC = Path(__file__).parent / "static"
STUDY = Path(__file__).parent / "study"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}


def with_page(app: FastAPI) -> FastAPI:
    async def page() -> FileResponse:
        return FileResponse(STATIC / "index.html", headers=_HEADERS)

    # FastAPI's own /docs loads its script from the internet, which a lab may not have.
    for path in ("/", "/docs"):
        app.add_api_route(path, page, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC))

    async def study() -> FileResponse:
        return FileResponse(STUDY / "index.html", headers=_HEADERS | {"Referrer-Policy": "no-referrer"})

    app.add_api_route(PAGE, study, include_in_schema=False)
    app.mount(PAGE, StaticFiles(directory=STUDY))
    return app
