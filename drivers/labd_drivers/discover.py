"""Lists the cameras and serial ports that are plugged in, under names that survive a replug."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from serial.tools.list_ports import comports

from labd_drivers.uvc.v4l2 import V4l2Device


@dataclass(frozen=True)
class Candidate:
    path: Path
    model: str


def cameras() -> list[Candidate]:
    """Capture nodes only, and only those that this user may open."""
    found = []
    for node in sorted(Path("/dev").glob("video[0-9]*")):
        try:
            with closing(V4l2Device(str(node))) as device:
                found.append(Candidate(node, device.info().model))
        except OSError:
            continue
    return lasting_names(found, Path("/dev/v4l"))


def serial_ports() -> list[Candidate]:
    """USB adapters only. None is opened, since that would reset an Arduino."""
    found = [Candidate(Path(port.device), port.product or port.description) for port in sorted(comports()) if port.vid]
    return lasting_names(found, Path("/dev/serial"))


def lasting_names(nodes: list[Candidate], links: Path) -> list[Candidate]:
    """Each node by its link in `links`/by-id. Twins may share that link, so they go by-path: by their socket."""
    by_id, by_path = (
        {link.resolve(): link for link in sorted((links / folder).glob("*"), reverse=True)}
        for folder in ("by-id", "by-path")
    )
    models = Counter(node.model for node in nodes)
    return [
        Candidate((by_path | by_id if models[node.model] == 1 else by_path).get(node.path, node.path), node.model)
        for node in nodes
    ]
