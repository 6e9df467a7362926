"""A segment is a stretch of a physical run in which the bench is in one state."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

PROVENANCE_KEY = "bench_changes"


class SegmentStart(BaseModel, frozen=True):
    """A lasting change of the bench, as a run's provenance records it."""

    segment: int
    """The segment that it started."""
    setup: int
    at: datetime
    cause: str
    superseded_trials: int
    """The number of the set-up's `ok` trials that were withdrawn, to be measured again."""

    def describe(self) -> str:
        text = f"the bench changed in set-up {self.setup} ({self.cause}), which started segment {self.segment}"
        if self.superseded_trials:
            return f"{text} and superseded the {self.superseded_trials} earlier trials of that set-up"
        return text


def list_segment_starts(provenance: dict[str, Any]) -> list[SegmentStart]:
    return [SegmentStart(**entry) for entry in provenance.get(PROVENANCE_KEY, [])]


def describe_split(run_id: int, segments_by_setup: dict[int, list[int]]) -> str | None:
    """Return a sentence if the run's good trials lie in several segments, with the command that joins them."""
    segments = sorted({segment for setup_segments in segments_by_setup.values() for segment in setup_segments})
    if len(segments) < 2:
        return None
    outdated = [setup for setup, setup_segments in segments_by_setup.items() if setup_segments != segments[-1:]]
    others = f", and likewise for set-ups {', '.join(map(str, outdated[1:]))}" if outdated[1:] else ""
    return (
        f"the good trials are in segments {', '.join(map(str, segments))}, which no statistic pools. "
        f"To have them in one: labd redo {run_id} --setup {outdated[0]}{others}"
    )
