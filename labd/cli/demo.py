"""`labd demo`: a virtual bench, a daemon and one sweep, with no hardware and no settings."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from labd.cli.output import say, say_table
from labd.client import Lab, Run
from labd.core import places
from labd.core.errors import ConflictError, LabdError, UnavailableError
from labd.core.factors import show

PLAN: dict[str, Any] = {
    "name": "demo: colour and brightness",
    "sweep": {"color": ["warm-white", "saturated-red", "blue"], "level": [30, 60, 95]},
    "cameras": ["lifecam"],
    "frames": 5,
    "detectors": ["yolo11n"],
}
FALLBACK = "hf:facebook/detr-resnet-50"
SPEED = 2
START_S = 90


def demo(folder: Annotated[Path, typer.Argument(metavar="[DIR]", file_okay=False)] = Path("labd-demo")) -> None:
    """Run one sweep on a virtual bench, and show its result."""
    settings = folder / "labd.toml"
    if settings.exists() and "simulated = true" not in settings.read_text():
        raise ConflictError(f"{folder} holds a real rig's settings; name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    say(f"Starting a virtual bench and a daemon in {folder}/")
    with (
        _started(folder, ["sim", str(folder), "--speed", str(SPEED)], "Ready."),
        _started(folder, ["serve", "--config", str(settings), "--port", "0"], '"serving"') as serving,
        Lab(url := json.loads(serving)["url"], (folder / "data" / places.TOKEN).read_text()) as lab,
    ):
        _show(lab, _submit(lab).wait(), folder)
    places.token_link(int(url.rpartition(":")[2])).unlink(missing_ok=True)
    labd = min(sys.argv[0], os.path.relpath(sys.argv[0]), key=len) if Path(sys.argv[0]).name == "labd" else "labd"
    say("\nThe bench and the daemon have stopped. To keep them running, in two terminals:")
    say(f"  {labd} sim {folder}\n  {labd} serve --config {settings}")
    say(f"Then open http://127.0.0.1:{places.DEFAULT_PORT}, with the token in {folder}/data/token.")


def _submit(lab: Lab) -> Run:
    say("Preparing the detector; the first time, this downloads and converts it.")
    try:
        return lab.submit(PLAN)
    except UnavailableError as error:
        say(f"{error}\nThe demo uses {FALLBACK} instead. It is much slower, so one frame is taken per setpoint.")
        return lab.submit(PLAN | {"detectors": [FALLBACK], "frames": 1})


def _show(lab: Lab, run: Run, folder: Path) -> None:
    summary = lab.summaries(run=run)
    labels = list(summary.groupby("label")["mean"].mean().nlargest(4).index)
    say(f"\nMean confidence of {summary.detector[0]}, with a miss or a score under {summary.threshold[0]:g} as 0.")
    say("Simulated: this measures nothing real.")
    rows = (
        [own.color.iloc[0], show(own.level.iloc[0]), f"{own.lux_measured.iloc[0]:.1f}"]
        + [f"{mean:.2f}" for mean in own.set_index("label")["mean"][labels]]
        for _, own in summary.groupby(["color", "level"])
    )
    say_table(["color", "level", "lux", *labels], rows)
    run.figure("confidence-by-level").savefig(folder / "confidence.png", dpi=110)
    (folder / "report.html").write_text(run.report(), encoding="utf-8")
    say(f"\nFigure: {folder / 'confidence.png'}\nReport: {folder / 'report.html'}")


@contextmanager
def _started(folder: Path, arguments: list[str], ready: str) -> Iterator[str]:
    """Gives the line of its log that has `ready` in it."""
    log = folder / f"{arguments[0]}.log"
    # The demo must never write into the lab's own database.
    environment = {name: value for name, value in os.environ.items() if name not in {"LABD_DATABASE", "LABD_TOKEN"}}
    command = [sys.executable, "-P", "-m", "labd", *arguments]
    with log.open("wb") as sink, subprocess.Popen(command, stdout=sink, stderr=sink, env=environment) as process:
        try:
            deadline = time.monotonic() + START_S
            while not (lines := [line for line in log.read_text().split("\n")[:-1] if ready in line]):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise LabdError(f"`labd {arguments[0]}` did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.05)
            yield lines[0]
        finally:
            process.terminate()
