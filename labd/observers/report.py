"""An analysis as one HTML file that needs nothing else."""

import io
import json

from PIL import Image, ImageDraw

from labd.core.factors import describe
from labd.core.studies import Analysis, Stimulus, StudyDetail
from labd.figures.boxes import TRUE, picture
from labd.figures.report import TEMPLATES, inline
from labd.observers import figures, wording

_THUMBNAIL_PX = 336


def thumbnail(stimulus: Stimulus, png: bytes) -> bytes:
    """A JPEG, with the box that clicks are measured from."""
    image = picture(png)
    image.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX), Image.Resampling.BOX)
    x1, y1, x2, y2 = (each * image.width / stimulus.width for each in stimulus.box)
    ImageDraw.Draw(image).rectangle((x1 - 2, y1 - 2, x2 + 2, y2 + 2), outline=TRUE, width=2)
    image.save(sink := io.BytesIO(), "JPEG", quality=85)
    return sink.getvalue()


def render(
    analysis: Analysis | str, study: StudyDetail | None = None, thumbnails: dict[int, bytes] | None = None
) -> str:
    """For a study with nothing to analyse yet, `analysis` says why, and the report shows its stimuli."""
    results = None
    if isinstance(analysis, Analysis):
        results = {
            "summary": wording.summary(analysis),
            "tables": wording.tables(analysis),
            "figures": {
                figures.TITLES[name]: inline("image/svg+xml", figures.draw(analysis, name).encoded("svg"))
                for name in analysis.figures
            },
        }
    return TEMPLATES.get_template("study.html").render(
        subject=study or analysis,
        analysis=analysis,
        results=results,
        study=study,
        why_simulated="The pictures were rendered, not photographed." if study else wording.SIMULATED,
        describe=describe,
        thumbnails={stimulus: inline("image/jpeg", data) for stimulus, data in (thumbnails or {}).items()},
        record=study and json.dumps(study.model_dump(include={"plan", "provenance"}), indent=2, ensure_ascii=False),
    )
