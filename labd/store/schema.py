"""The SQL tables. A change here needs a change in `labd_migrations`."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, LargeBinary, Text

Id = sa.BigInteger().with_variant(Integer, "sqlite")
Json = sa.JSON(none_as_null=True)


class Utc(sa.TypeDecorator[datetime]):
    """SQLite has no time zones, so every time is stored as UTC and marked again on the way out."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


metadata = sa.MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


def _numbered(name: str, *parts: Any) -> sa.Table:
    """A table whose ids are never used again."""
    return sa.Table(name, metadata, Column("id", Id, primary_key=True), *parts, sqlite_autoincrement=True)


def _needed(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _owner(name: str, table: str, **options: Any) -> Column[int]:
    return Column(name, Id, ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False, **options)


runs = _numbered(
    "runs",
    _needed("rig", Text),
    _needed("name", Text),
    _needed("kind", Text),
    _needed("state", Text, index=True),
    Column("message", Text),
    _needed("simulated", Boolean),
    _needed("tags", Json, default=[]),
    _needed("notes", Text, default=""),
    # NAME@VERSION.
    Column("scene", Text, index=True),
    # Set if the run has a scene or labels: the classes to ignore, and whether boxes are used as drawn.
    Column("truth", Json),
    _needed("plan", Json),
    _needed("provenance", Json),
    # For each of its factors, whether any value is a word.
    _needed("factors", Json, default={}),
    _needed("submitted_by", Text),
    Column("idempotency_key", Text, unique=True),
    _needed("request_sha256", Text),
    _needed("priority", Integer),
    _needed("position", Double),
    _needed("created_at", Utc),
    Column("not_before", Utc),
    Column("started_at", Utc),
    Column("finished_at", Utc),
    # All steps have been tried; what is left of the run is scoring.
    _needed("captured", Boolean, default=False),
    Column("step_s", Double),
    Column("keep_frames", Integer),
    # Counts, kept in the transactions that change them, so that status costs the same at any size.
    _needed("steps", Integer),
    _needed("steps_ok", Integer, default=0),
    _needed("frames_ok", Id, default=0),
)

condition_values = sa.Table(
    "condition_values",
    metadata,
    _owner("run_id", "runs", primary_key=True),
    Column("condition", Integer, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("number", Double),
    Column("text", Text),
    _needed("manual", Boolean),
)

steps = sa.Table(
    "steps",
    metadata,
    _owner("run_id", "runs", primary_key=True),
    Column("step", Integer, primary_key=True),
    _needed("condition", Integer),
    _needed("repeat", Integer),
    _needed("placement", Integer),
    _needed("setup", Integer),
)

trials = _numbered(
    "trials",
    _owner("run_id", "runs"),
    Column("step", Integer),
    _needed("setup", Integer),
    # 1, then one more after each lasting change of the bench. Null for frames that do not derive from a run on the rig.
    Column("segment", Integer),
    _needed("role", Text),
    _needed("status", Text),
    Column("reason", Text),
    Column("verified_by", Text),
    Column("reference", Id),
    _needed("started_at", Utc),
    Column("level_set", Double),
    Column("lux_measured", Double),
    Column("lux_uncorrected", Boolean),
    Column("room_lux", Double),
    Column("settle_s", Double),
    Column("readings", Json),
    Column("controls", Json),
    Column("look", Json),
    # A rejection counts against its step until a person asks for the step again.
    _needed("forgiven", Boolean, default=False),
    Index(None, "run_id", "role", "id"),
    Index(
        "uq_trials_one_ok_per_step",
        "run_id",
        "step",
        unique=True,
        sqlite_where=sa.text("status = 'ok'"),
        postgresql_where=sa.text("status = 'ok'"),
    ),
)

frames = _numbered(
    "frames",
    _owner("run_id", "runs"),
    _owner("trial_id", "trials", index=True),
    Column("camera", Text),
    Column("captured_at", Utc),
    _needed("sha256", Text, index=True),
    # False once the image has been deleted to free disk; its numbers stay.
    _needed("kept", Boolean, default=True),
    _needed("width", Integer),
    _needed("height", Integer),
    Column("luma", Double),
    Column("clipped", Double),
    # Where the frame is in a video: its timestamp in the stream's own units, and in seconds.
    Column("position", Id),
    Column("time_s", Double),
    # The file is scaled to `width` whenever it is read.
    _needed("resized", Boolean),
    # How it is rendered from that file, as `core.scoring.Recipe` says.
    Column("recipe", Json),
    Index(None, "run_id", "id"),
)

detectors = _numbered(
    "detectors", _needed("key", Text, unique=True), _needed("labels", Json), _needed("settings", Json)
)

requests = _numbered(
    "requests",
    _owner("run_id", "runs"),
    _owner("detector_id", "detectors"),
    _needed("name", Text),
    _needed("identity", Json),
    Column("runtime", Text),
    # Why no more frames are being scored.
    Column("halted", Text),
    # Whose daemon scores it, if not that of the run's own rig.
    Column("rig", Text),
    _needed("scored", Id, default=0),
    _needed("failed", Id, default=0),
    # A rescore that is still in progress added it, so cancelling that rescore withdraws it.
    _needed("provisional", Boolean, server_default=sa.false()),
    # Its scorings are kept, so that asking again resumes, but it is not one of the run's detectors.
    _needed("withdrawn", Boolean, server_default=sa.false()),
    sa.UniqueConstraint("run_id", "detector_id"),
)

scorings = sa.Table(
    "scorings",
    metadata,
    _owner("frame_id", "frames", primary_key=True),
    _owner("detector_id", "detectors", primary_key=True),
    # Packed, as `core.scoring.BOX_FIELDS` says: a night's boxes are then thousands of rows, not millions.
    _needed("boxes", LargeBinary),
    Column("error", Text),
)

assets = _numbered(
    "assets",
    _needed("name", Text),
    _needed("sha256", Text),
    _needed("bytes", Id),
    _needed("created_at", Utc),
    # The run that made it, which it outlives.
    Column("run", Id, index=True),
    Column("about", Json),
    Index(None, "sha256", "name"),
)

# Files that a run needs beyond its frames' own: what its recipes name, and its checkpoint.
holds = sa.Table(
    "holds",
    metadata,
    _owner("run_id", "runs", primary_key=True),
    Column("sha256", Text, primary_key=True, index=True),
    _needed("checkpoint", Boolean),
)

scenes = _numbered(
    "scenes",
    _needed("name", Text),
    _needed("version", Integer),
    _needed("created_at", Utc),
    _needed("created_by", Text),
    _needed("content", Json),
    sa.UniqueConstraint("name", "version"),
)

truths = sa.Table(
    "truths",
    metadata,
    _owner("run_id", "runs", primary_key=True),
    # The reference whose trials these boxes hold for; in a computed run, the step, or 0 for every step.
    Column("scope", Id, primary_key=True),
    _needed("boxes", Json),
    Column("problem", Text),
)

calibrations = _numbered(
    "calibrations",
    _needed("rig", Text),
    _needed("run", Id),
    _needed("created_at", Utc),
    _needed("summary", Json),
    _needed("data", Json),
)

rigs = sa.Table("rigs", metadata, Column("name", Text, primary_key=True), _needed("standing", Json))

# One row. A database deletes the files that it does not name, so its data folders and bucket must be its alone.
identity = sa.Table("identity", metadata, _needed("own", Text), Column("restored_from", Text))

# What each rig's daemon last said of itself.
daemons = sa.Table(
    "daemons", metadata, Column("rig", Text, primary_key=True), _needed("seen_at", Utc), _needed("status", Json)
)

# A question that one daemon is asking of another, such as whether a plan suits its devices.
errands = _numbered(
    "errands",
    _needed("rig", Text),
    _needed("task", Text),
    _needed("arguments", Json),
    _needed("at", Utc),
    # As in HTTP; none until it is answered.
    Column("status", Integer),
    Column("answer", LargeBinary),
)

# Files that have gone out of use, and that a rig has yet to delete from its disk and from the bucket.
discards = _numbered("discards", _needed("rig", Text, index=True), _needed("hashes", Json))

# Backups in progress. While one is, `discards` are not processed and no stored file is deleted.
backup_leases = sa.Table("backup_leases", metadata, Column("key", Text, primary_key=True), _needed("renewed_at", Utc))

events = _numbered(
    "events",
    _needed("rig", Text),
    Column("run", Id, index=True),
    _needed("at", Utc),
    _needed("kind", Text),
    _needed("message", Text),
)

tokens = _numbered(
    "tokens",
    _needed("name", Text, unique=True),
    _needed("role", Text),
    _needed("sha256", Text, unique=True),
    _needed("created_at", Utc),
    Column("revoked_at", Utc),
)

schedules = _numbered(
    "schedules",
    _needed("rig", Text),
    _needed("cron", Text),
    _needed("plan", Json),
    _needed("late_s", Double),
    _needed("submitted_by", Text),
    _needed("next_at", Utc),
)

studies = _numbered(
    "studies",
    # The run that its stimuli were copied from, which it outlives.
    _needed("run", Id),
    _needed("simulated", Boolean),
    _needed("plan", Json),
    _needed("provenance", Json),
    _needed("cm_per_px", Double),
    _needed("created_at", Utc),
    _needed("created_by", Text),
)

study_stimuli = sa.Table(
    "study_stimuli",
    metadata,
    _owner("study_id", "studies", primary_key=True),
    # The id of the frame that it was copied from.
    Column("stimulus", Id, primary_key=True),
    # Its picture, which can be deleted; its numbers stay.
    _needed("asset", Id),
    _needed("practice", Boolean),
    _needed("width", Integer),
    _needed("height", Integer),
    _needed("box", Json),
    _needed("confidence", Double),
    _needed("factors", Json),
)

participants = _numbered(
    "participants",
    _owner("study_id", "studies", index=True),
    # Of the link's secret; empty once that is revoked.
    Column("sha256", Text, unique=True),
    _needed("created_at", Utc),
)

study_trials = sa.Table(
    "study_trials",
    metadata,
    _owner("participant_id", "participants", primary_key=True),
    Column("trial", Integer, primary_key=True),
    # Practice is block 0.
    _needed("block", Integer),
    _needed("repeat", Integer),
    _needed("stimulus", Id),
    _needed("mirrored", Boolean),
    # Chosen by the page that was given the trial. No other page is ever given it.
    Column("key", Text),
    Column("started_at", Utc),
    Column("response", Json),
    sa.UniqueConstraint("participant_id", "key"),
)
