"""An observer study: its plan, what its page and the daemon say to each other, and its analysis."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from labd.core.plans.common import Name, Seed
from labd.core.scenes import Row
from labd.core.schema import Choice, OneOrMore, Schema

MAX_STIMULI = 400
MAX_TRIALS = 100_000
"""Of one study, over all its participants."""
MAX_PARTICIPANTS = 500
MAX_CSV_BYTES = 32 * 2**20
FIXATION_MS = 800
PAGE = "/study"

Measure = Literal["confidence", "search_s", "conspicuity_deg"]
FigureName = Literal["agreement", "conditions"]
_Word = Annotated[Name, BeforeValidator(lambda typed: ("yes" if typed else "no") if isinstance(typed, bool) else typed)]
_Pixel = Annotated[float, Field(ge=-100_000, le=100_000)]


class Screen(Schema):
    """The lit area, and the eye's distance from its centre."""

    width_cm: float = Field(ge=10, le=2000)
    height_cm: float = Field(ge=5, le=2000)
    distance_cm: float = Field(ge=10, le=5000)


class StudyPlan(Schema):
    name: str = Field("", max_length=200)
    run: Row
    screen: Screen
    picture_deg: float | None = Field(None, gt=0, lt=180, description="The visual angle of the widest picture.")
    seed: Seed | None = None
    detector: Name | None = None
    label: Name = "person"
    where: dict[Choice[Name], Annotated[OneOrMore[_Word], Field(min_length=1)]] = Field({}, max_length=50)
    skip: OneOrMore[Row] = Field([], max_length=10_000, description="Frames that must not be drawn.")
    locations: int = Field(8, ge=1, le=MAX_STIMULI, description="Per background, from a photosim run.")
    stimuli: int = Field(14, ge=2, le=MAX_STIMULI, description="From any other run.")
    apart_s: float = Field(1, ge=0, le=3600, description="The least time between two stimuli from one video.")
    min_confidence: float = Field(0.25, gt=0, le=1, description="Of a box that stands in for a missing label.")
    repeats: int = Field(4, ge=1, le=20)
    blocks: int = Field(4, ge=1, le=100)
    practice: int = Field(6, ge=0, le=50)


class Stimulus(BaseModel):
    stimulus: int
    """The id of the frame that it was copied from."""
    asset: int
    practice: bool
    width: int
    height: int
    box: tuple[float, float, float, float]
    confidence: float
    factors: dict[str, float | str]


class Participant(BaseModel):
    code: str
    revoked: bool
    trials: int
    started: int
    answered: int


class Invitation(BaseModel):
    code: str
    link: str
    """Shown this once."""


class Study(BaseModel):
    id: int
    run: int
    simulated: bool
    plan: StudyPlan
    """With the seed, the detector and the pictures' angle filled in."""
    provenance: dict[str, Any]
    cm_per_px: float
    """The size of a picture's pixel on the screen."""
    created_at: datetime
    created_by: str
    participants: list[Participant]

    @property
    def title(self) -> str:
        return f"Study {self.id}" + (f": {self.plan.name}" if self.plan.name else "")


class StudyDetail(Study):
    stimuli: list[Stimulus]
    pictures_gone: list[int]
    """The stimuli whose picture was deleted. While there are any, nobody can take part."""


class Sitting(BaseModel):
    """All that a participant's page knows between trials."""

    code: str
    label: str
    screen: Screen
    cm_per_px: float
    height_px: int
    """Of the tallest picture."""
    fixation_ms: int = FIXATION_MS
    blocks: int
    block: int | None
    """Of the next trial: 0 for practice, and None when there is none left."""
    trials: int
    started: int
    found: bool | None = None
    """Whether the practice trial that was just answered had its click on the target."""


class Trial(BaseModel):
    trial: int
    block: int
    mirrored: bool


class Response(Schema):
    """Places are in the pixels of the picture as it was shown, mirrored or not."""

    search_ms: float = Field(gt=0, le=1e9)
    click: tuple[_Pixel, _Pixel]
    edge: tuple[_Pixel, _Pixel]
    """The farthest place from which the target could be identified."""
    fixation_ms: float = Field(ge=0, le=1e9)
    frame_ms: float = Field(ge=0, le=1e9)
    scale: float = Field(gt=0, le=1000, description="The screen's own pixels for each of the picture's.")


class Criteria(Schema):
    max_error_px: float = Field(150, gt=0)
    max_search_s: float = Field(10, gt=0)
    factors: OneOrMore[Choice[Name]] = Field([], max_length=4, description="By default, the suit's.")


class StimulusMean(BaseModel):
    stimulus: str
    background: str
    confidence: float
    search_s: float | None
    conspicuity_deg: float | None


class Correlation(BaseModel):
    participant: str | None
    """None for the group."""
    x: Measure
    y: Measure
    stimuli: int
    r: float | None
    p: float | None


class ConditionMean(BaseModel):
    background: str
    condition: dict[str, str]
    measure: Measure
    mean: float
    sem: float | None
    """Over participants; for confidence, over stimuli."""


class Effect(BaseModel):
    background: str
    measure: Measure
    effect: str
    participants: int
    df: int
    df_error: int
    f: float | None
    p: float | None
    p_corrected: float | None
    """By Greenhouse and Geisser's epsilon. With one degree of freedom it is `p`."""
    partial_eta_squared: float | None


class Analysis(BaseModel):
    title: str
    simulated: bool
    criteria: Criteria
    participants: int
    trials: int
    """Without practice."""
    unanswered: int
    mislocated: int
    slow: int
    errors_px: dict[int, int]
    """A histogram of localization errors, by each bin's lower end. The last possible bin has no upper one."""
    stimuli: list[StimulusMean]
    correlations: list[Correlation]
    conditions: list[ConditionMean]
    effects: list[Effect]
    notes: list[str]

    @property
    def kept(self) -> int:
        return self.trials - self.unanswered - self.mislocated - self.slow

    @property
    def figures(self) -> list[FigureName]:
        return ["agreement", "conditions"] if self.conditions else ["agreement"]
