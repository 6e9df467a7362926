"""A daemon whose run 1 is finished already: pictures of one red square, which a stored box calls a cup."""

import io
from contextlib import closing, contextmanager

from PIL import Image

from labd.core import places
from labd.core.trials import FrameRecord, TrialRecord
from labd.store import runs, trials
from labd.store.database import Database
from labd.store.files import Files
from labd.store.migrate import migrate
from tests.lab import serve_no_devices
from tests.store.filling import NOON, detector, make_run, score_all

SIZE = 1000, 500
CENTRES = {frame: (60 + 40 * frame, 400 - 35 * frame) for frame in range(1, 9)}
"""All in the left half, so that a mirrored one is far from its place."""
PLAN = {
    "run": 1,
    "label": "cup",
    "screen": {"width_cm": 128, "height_cm": 72, "distance_cm": 100},
    "seed": 1,
    "stimuli": 4,
    "repeats": 2,
    "blocks": 2,
    "practice": 1,
}
"""A picture's pixel is then 1 mm."""


def box(frame):
    x, y = CENTRES[frame]
    return x - 10, y - 10, x + 10, y + 10


def png(frame):
    picture = Image.new("RGB", SIZE, (0, 90, 0))
    picture.paste((255, 0, 0), box(frame))
    picture.save(sink := io.BytesIO(), "PNG")
    return sink.getvalue()


@contextmanager
def serve_filled(folder, database_url=None):
    (files := Files(folder / "data" / places.FILES)).prepare()
    url = database_url or f"sqlite:///{folder}/data/{places.DATABASE}"
    with closing(Database(url)) as database:
        migrate(database)
        conditions = [{"file": f"={frame}.png", "block": "east"} for frame in CENTRES]
        run = make_run(database, conditions, [detector()], kind="media", simulated=False, state="scoring")
        with database.writing() as db:
            for frame, sha256 in zip(CENTRES, files.put(map(png, CENTRES)), strict=True):
                trials.add(
                    db, run, TrialRecord(NOON, frame, frames=[FrameRecord(None, None, sha256, *SIZE, 50.0, 0.0)])
                )
        score_all(database, lambda frame: [[*box(frame), 0.25 + frame / 16, 0]])
        with database.writing() as db:
            runs.update(db, run, state="completed", captured=True, finished_at=NOON)
    with serve_no_devices(folder, {"name": "r"}, LABD_DATABASE=url) as served:
        yield served
