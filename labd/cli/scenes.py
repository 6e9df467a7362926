"""`labd scene`."""

from pathlib import Path
from typing import Annotated

import typer
import yaml

from labd.cli.output import say, say_table
from labd.cli.runs import RunId, say_state
from labd.client import Lab
from labd.core.runs import State
from labd.core.scenes import Scene

app = typer.Typer(no_args_is_help=True, help="Say which objects stand in front of the cameras.")
Ignore = Annotated[list[str] | None, typer.Option(help="A class that counts neither way; repeat for more.")]


@app.command()
def detect(
    name: str,
    run: Annotated[int | None, typer.Option(help="Use this run's frames, and capture none.")] = None,
    detector: Annotated[str | None, typer.Option(show_default="yolo11n, or the run's first")] = None,
    ignore: Ignore = None,
) -> None:
    """Make a scene from the objects that a detector finds, frame after frame, in the reference light."""
    lab = Lab()
    if run is None:
        capture = {"name": f"scene {name}", "sweep": {}, "frames": 20, "detectors": detector or "yolo11n"}
        run, detector = lab.submit(capture).wait().id, None
    _show(lab.scenes.detect(name, run, detector, ignore))


@app.command("import")
def import_labels(
    name: str,
    labels: Annotated[list[Path], typer.Argument(help="Label files, folders or zips.")],
    frame: Annotated[int | None, typer.Option(help="The frame that was labelled.")] = None,
    camera: Annotated[str | None, typer.Option(help="If there is no such frame.")] = None,
    image: Annotated[str | None, typer.Option(help="Which image, if the files label several.")] = None,
    ignore: Ignore = None,
) -> None:
    """Take one camera's boxes from COCO, YOLO, VOC, CVAT, LabelMe or Label Studio files."""
    scene = Lab().scenes.import_labels(name, *labels, frame=frame, camera=camera, image=image, ignore=ignore)
    _show(scene)
    for note in scene.notes:
        say(note)


@app.command()
def save(name: str, file: Annotated[Path, typer.Argument(help="YAML, as `labd scene show` prints it.")]) -> None:
    """Make a scene, or its next version, from a file."""
    _show(Lab().scenes.save(name, file))


@app.command()
def show(name: Annotated[str, typer.Argument(help="NAME, or NAME@VERSION.")]) -> None:
    """Print a scene as YAML, to edit and save again."""
    scene = Lab().scenes.get(name)
    content = scene.content.model_dump(mode="json", exclude_defaults=True)
    typer.echo(
        f"# {scene.title}\n{yaml.safe_dump(content, sort_keys=False, default_flow_style=None, allow_unicode=True)}",
        nl=False,
    )


@app.command("list")
def listing() -> None:
    """Show the latest version of each scene."""
    rows = ([scene.title, ", ".join(scene.content.cameras), scene.created_by] for scene in Lab().scenes.latest())
    say_table(["scene", "cameras", "by"], rows)


@app.command()
def attach(
    name: str,
    run: RunId,
    as_drawn: Annotated[bool, typer.Option("--as-drawn", help="Do not fit the boxes to the run's pictures.")] = False,
) -> None:
    """Give a run a scene, or another version. This changes its objects and its mAP."""
    attached = Lab().run(run).attach(name, as_drawn)
    say(f"Run {run} now has the scene {attached.scene}.")
    if attached.state is State.SCORING:
        say_state(attached.follow(progress=False))


@app.command()
def register(name: str, run: RunId) -> None:
    """After a nudge: make a version with the boxes where a later run of this scene found them."""
    _show(Lab().scenes.register(name, run))


def _show(scene: Scene) -> None:
    say(f"Scene {scene.title}" + (f", ignoring {', '.join(scene.content.ignore)}:" if scene.content.ignore else ":"))
    rows = (
        [camera, each.name, each.label, *(f"{value:.0f}" for value in each.box)]
        for camera, view in scene.content.cameras.items()
        for each in view.objects
    )
    say_table(["camera", "object", "class", "x1", "y1", "x2", "y2"], rows)
