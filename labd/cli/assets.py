"""`labd assets` and `labd download`."""

import re
from pathlib import Path
from typing import Annotated

import filetype
import typer
from rich.filesize import decimal

from labd.cli.output import AsJson, say, say_json, say_table, when
from labd.client import Lab
from labd.client.connection import PATIENT
from labd.core.assets import Asset
from labd.core.errors import ConflictError, InvalidError
from labd.core.simulation_mark import NAME_SUFFIX, add_simulation_mark, format_frame_file_name


def assets(
    run: Annotated[int | None, typer.Option(help="Only those that this run made, in its order.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List the files that were uploaded or that runs made, newest first."""
    lab = Lab()
    if run is None:
        found = [Asset(**each) for each in lab.connection.json("GET", "/v1/assets", params={"limit": limit})]
    else:
        found = [lab.asset(each) for each in lab.run(run).assets[:limit]]
    if as_json:
        say_json(found)
        return
    zone = lab.rig().timezone
    rows = (
        [f"asset:{each.id}", each.name, decimal(each.bytes), each.run, when(each.created_at, zone), _mark(each)]
        for each in found
    )
    say_table(["asset", "name", "size", "run", "made", ""], rows)


def download(
    what: Annotated[str, typer.Argument(metavar="ASSET", help="asset:ID or the id alone, frame:ID, or run:ID.")],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A file or a folder.", show_default="its own name")
    ] = None,
) -> None:
    """Save an asset, a frame's image, or all of a run's assets. Only a file that --out names is overwritten."""
    if not (match := re.fullmatch(r"(?:(asset|frame|run): ?)?([0-9]{1,18})", what.strip().lower())):
        raise InvalidError(f'cannot read "{what}"; write asset:ID, as `labd assets` lists them, frame:ID or run:ID')
    lab, number = Lab(), int(match[2])
    if match[1] == "frame":
        say(f"Wrote {_download_frame(lab, number, out)}")
        return
    if not (wanted := lab.run(number).assets if match[1] == "run" else [number]):
        raise InvalidError(f"run {number} has made no asset; `labd export` saves its frames and tables")
    if len(wanted) > 1 and out:
        _folder(out, f"run {number} has {len(wanted)} assets")
    for asset in map(lab.asset, wanted):
        # An uploader chose the name, so it may name no folder and no hidden file.
        name = re.sub(r"[/\\]", "-", asset.name).lstrip(".- ")
        _fetch(lab, asset, file := _target(out, name or f"asset-{asset.id}"))
        say(f"Wrote {file}")


def _download_frame(lab: Lab, frame_id: int, output_path: Path | None) -> Path:
    with lab.connection.stream("GET", f"/v1/frames/{frame_id}/image") as response:
        data = response.read()
    simulated = NAME_SUFFIX in response.headers.get("Content-Disposition", "")
    file_name = format_frame_file_name(frame_id, filetype.guess_extension(data) or "bin", simulated)
    path = _target(output_path, f"frame-{file_name}")
    path.write_bytes(add_simulation_mark(data) if simulated else data)
    return path


def _mark(asset: Asset) -> str:
    return "simulated" if asset.virtual else ""


def _folder(out: Path, why: str) -> None:
    if not out.is_dir() and (out.exists() or out.suffix):
        raise InvalidError(f"--out: {why}; name a folder, or one asset")
    out.mkdir(parents=True, exist_ok=True)


def _target(out: Path | None, name: str) -> Path:
    if out and not out.is_dir():
        if not out.parent.is_dir():
            raise InvalidError(f"--out: there is no folder {out.parent}")
        if out.exists() and not out.is_file():
            raise InvalidError(f"--out: {out} is neither a file nor a folder")
        return out.resolve() if out.is_symlink() else out
    if (file := (out or Path()) / name).exists():
        raise ConflictError(f"{file} exists; name it with --out to overwrite it, or choose another name")
    return file


def _fetch(lab: Lab, asset: Asset, file: Path) -> None:
    """A video may not fit in memory, and a download that is cut off must not pass for the file."""
    draft = file.with_name(f".asset-{asset.id}.part")
    try:
        with (
            lab.connection.stream("GET", f"/v1/assets/{asset.id}/file", timeout=PATIENT) as reply,
            draft.open("wb") as sink,
        ):
            sink.writelines(reply.iter_bytes())
        if asset.virtual and filetype.is_image(draft):
            draft.write_bytes(add_simulation_mark(draft.read_bytes()))
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
