"""`labd study`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from labd.cli.output import AsJson, say, say_json, say_table
from labd.client import Lab
from labd.client.studies import Results, analyze_files
from labd.core.errors import InvalidError
from labd.core.studies import StudyDetail
from labd.observers import wording

app = typer.Typer(help="Run an observer study, and analyse one.", no_args_is_help=True)
StudyId = Annotated[int, typer.Argument(metavar="STUDY")]
Sources = Annotated[list[str], typer.Argument(metavar="STUDY | CSV...", help="CSV files need no daemon.")]
MaxError = Annotated[float | None, typer.Option(show_default="150", help="Exclude a click farther from the target.")]
MaxSearch = Annotated[float | None, typer.Option(show_default="10", help="Exclude a longer search.")]
Factors = Annotated[list[str] | None, typer.Option(help="A factor of the ANOVA; repeat for more.")]
PxPerDeg = Annotated[float | None, typer.Option(help="For a CSV whose conspicuity is in pixels.")]
Sure = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


@app.command()
def create(
    plan: Annotated[Path, typer.Argument(help="The study's plan, as YAML or JSON.")],
    run: Annotated[int | None, typer.Option(help="The run to draw from, in place of the plan's.")] = None,
    as_json: AsJson = False,
) -> None:
    """Draw a study's stimuli from a finished run."""
    _show(Lab().studies.create(plan, **({} if run is None else {"run": run})), as_json)


@app.command("list")
def listing() -> None:
    """Show the latest studies."""
    rows = (
        [each.id, each.plan.name, f"{each.run}{' (simulated)' * each.simulated}", len(each.participants)]
        for each in Lab().studies.latest()
    )
    say_table(["study", "name", "run", "participants"], rows)


@app.command()
def show(study: StudyId, as_json: AsJson = False) -> None:
    """Show a study, and how far each participant is."""
    _show(Lab().studies.get(study), as_json)


@app.command()
def invite(study: StudyId, count: Annotated[int, typer.Option("--count", "-n", min=1)] = 1) -> None:
    """Print a new participant's code and link. The link cannot be shown again."""
    lab = Lab()
    for _ in range(count):
        invitation = lab.studies.invite(study)
        say(f"{invitation.code} {invitation.link}")


@app.command()
def relink(study: StudyId, code: str) -> None:
    """Print a new link for a participant, and revoke the old one."""
    invitation = Lab().studies.relink(study, code)
    say(f"{invitation.code} {invitation.link}")


@app.command()
def revoke(study: StudyId, code: str) -> None:
    """Stop a participant's link from working. The responses stay."""
    Lab().studies.revoke(study, code)
    say(f"The link of {code} is revoked.")


@app.command()
def withdraw(study: StudyId, code: str, yes: Sure = False) -> None:
    """Delete a participant, with every response."""
    if yes or typer.confirm(f"Delete {code} and every response of theirs?", abort=True):
        Lab().studies.withdraw(study, code)
        say(f"Deleted {code}.")


@app.command()
def delete(study: StudyId, yes: Sure = False) -> None:
    """Delete a study, with its pictures and every response."""
    if yes or typer.confirm(f"Delete study {study} and every response in it?", abort=True):
        Lab().studies.delete(study)
        say(f"Deleted study {study}.")


@app.command()
def export(
    study: StudyId, out: Annotated[Path | None, typer.Option("--out", "-o", show_default="study-STUDY.csv")] = None
) -> None:
    """Write a study's trials as CSV, or as Parquet if the file is named so."""
    out = out or Path(f"study-{study}.csv")
    out.write_bytes(Lab().studies.export(study, "parquet" if out.suffix.lower() == ".parquet" else "csv"))
    say(f"Wrote {out}")


@app.command("analyse", hidden=True)
@app.command()
def analyze(
    sources: Sources,
    max_error_px: MaxError = None,
    max_search_s: MaxSearch = None,
    factor: Factors = None,
    px_per_deg: PxPerDeg = None,
    as_json: AsJson = False,
) -> None:
    """Print the exclusions, the correlations and the ANOVA."""
    found = _analysis(sources, px_per_deg, max_error_px=max_error_px, max_search_s=max_search_s, factors=factor)
    if as_json:
        return say_json(found)
    say(found.title + f" (SIMULATED. {wording.SIMULATED})" * found.simulated)
    say("\n".join([wording.summary(found), *found.notes]))
    for table in wording.tables(found):
        say(f"\n{table.title}")
        say_table(table.headings, table.rows)
    return None


@app.command()
def report(
    sources: Sources,
    out: Annotated[Path | None, typer.Option("--out", "-o", show_default="study-STUDY.html, or CSV.html")] = None,
    figures: Annotated[Path | None, typer.Option(metavar="DIR", help="Also save each figure here.")] = None,
    format: Annotated[Literal["pdf", "svg", "png"], typer.Option(help="Of the figures.")] = "pdf",
    max_error_px: MaxError = None,
    max_search_s: MaxSearch = None,
    factor: Factors = None,
    px_per_deg: PxPerDeg = None,
) -> None:
    """Write the analysis as one HTML file. For a study, it also shows the stimuli."""
    criteria = {"max_error_px": max_error_px, "max_search_s": max_search_s, "factors": factor}
    study, found = _study_among(sources, px_per_deg), None
    if study is None:
        page = (found := _analysis(sources, px_per_deg, **criteria)).report()
    else:
        page = Lab().studies.report(study, **criteria)
    out = out or Path(f"{Path(sources[0]).stem}.html" if study is None else f"study-{study}.html")
    out.write_text(page, encoding="utf-8")
    say(f"Wrote {out}")
    if figures:
        found = found or _analysis(sources, px_per_deg, **criteria)
        figures.mkdir(parents=True, exist_ok=True)
        for name in found.figures:
            found.figure(name).savefig(file := figures / f"{name}.{format}", dpi=200)
            say(f"Wrote {file}")


def _study_among(sources: list[str], px_per_deg: float | None) -> int | None:
    if not any(source.isdecimal() for source in sources):
        return None
    if len(sources) > 1:
        raise InvalidError("name one study, or else files; to pool studies, export each and name the files")
    if px_per_deg is not None:
        raise InvalidError("--px-per-deg is for CSV files; a study's degrees come from its screen")
    return int(sources[0])


def _analysis(sources: list[str], px_per_deg: float | None, **criteria: Any) -> Results:
    if (study := _study_among(sources, px_per_deg)) is not None:
        return Lab().studies.analyze(study, **criteria)
    return analyze_files(*sources, px_per_deg=px_per_deg, **criteria)


def _show(study: StudyDetail, as_json: bool) -> None:
    if as_json:
        return say_json(study)
    plan, measured = study.plan, [each.confidence for each in study.stimuli if not each.practice]
    say(study.title + " (simulated pictures)" * study.simulated)
    say(f"{len(measured)} stimuli from run {study.run}, by seed {plan.seed}, {plan.picture_deg:.1f}° wide.")
    say(f"The confidence of {plan.detector} in them runs from {min(measured):.2f} to {max(measured):.2f}.")
    heights = [each.box[3] - each.box[1] for each in study.stimuli]
    say(f"The target is {min(heights):.0f} to {max(heights):.0f} px tall.")
    say(f"Each participant has {plan.practice} practice trials, then {len(measured) * plan.repeats} trials.")
    if study.pictures_gone:
        say(f"Pictures deleted: {len(study.pictures_gone)}. Nobody can take part; the analysis still works.")
    if not study.participants:
        return say(f"See the stimuli with `labd study report {study.id}`, then `labd study invite {study.id}`.")
    rows = (
        [each.code, each.answered, each.started - each.answered, each.trials - each.started, "revoked" * each.revoked]
        for each in study.participants
    )
    return say_table(["participant", "answered", "unanswered", "left", "link"], rows)
