"""Health, metrics and live events."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from sse_starlette import EventSourceResponse, ServerSentEvent

from labd.api.asking import LARGEST_ID, READS, Bearer, OptionalId, TheDaemon, identify
from labd.core.rigs import Health
from labd.daemon import status
from labd.store import events
from labd.store.database import DatabaseDownError

router = APIRouter(tags=["monitoring"])


@router.get("/healthz", responses={503: {"model": Health}})
async def health(daemon: TheDaemon, response: Response) -> Health:
    """Needs no token. It is 503 while the database or the bucket is away, a run is stalled or the disk is low."""
    found = await status.health(daemon)
    response.status_code = 200 if found.healthy else 503
    return found


@router.get("/metrics", dependencies=[READS], response_class=Response)
async def metrics(daemon: TheDaemon) -> Response:
    return Response(await daemon.house.database.read(status.metrics, daemon), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/events", dependencies=[READS], response_class=EventSourceResponse)
async def follow(
    daemon: TheDaemon,
    request: Request,
    bearer: Bearer,
    run: OptionalId = None,
    after: Annotated[int | None, Query(ge=0, le=LARGEST_ID, description="An event's id; 0 replays them all.")] = None,
    last_event_id: Annotated[int | None, Header(ge=0, le=LARGEST_ID)] = None,
) -> EventSourceResponse:
    """Server-sent events, from now on unless `after` or `Last-Event-ID` says where to begin."""
    house, start = daemon.house, after if last_event_id is None else last_event_id

    async def stream(last: int) -> AsyncIterator[ServerSentEvent]:
        # The stream ends once its token is revoked; after an outage, a client reconnects and misses nothing.
        with suppress(HTTPException, *DatabaseDownError):
            while await identify(request, daemon, bearer):
                written = house.next_write()
                for event in (new := await house.database.read(events.since, last, run)):
                    yield ServerSentEvent(event.model_dump_json(), id=str(last := event.id))
                if not new:
                    await written(1)

    return EventSourceResponse(stream(await house.database.read(events.latest) if start is None else start))
