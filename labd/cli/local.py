"""Commands that open the store themselves. Their imports wait until they run, so that the others start quickly."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from labd.cli.output import say

ConfigFile = Annotated[Path, typer.Option("--config", help="The rig's settings.")]
DEFAULT_CONFIG = Path("labd.toml")


def serve(
    config: ConfigFile = DEFAULT_CONFIG,
    port: Annotated[int | None, typer.Option(min=0, max=65535, show_default="8420")] = None,
    host: Annotated[str | None, typer.Option(show_default="127.0.0.1")] = None,
    tls: Annotated[bool | None, typer.Option("--tls/--no-tls", show_default="TLS, except on loopback")] = None,
) -> None:
    """Run the daemon."""
    from labd import serve

    serve.serve(config, host, port, tls)


def restore(folder: Annotated[Path, typer.Argument(metavar="DIR")], config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Fill an empty store from a backup. The daemon must be stopped."""
    from labd.daemon.config import load
    from labd.daemon.daemon import Daemon
    from labd.store import snapshots
    from labd.store.permissions import use_private_umask

    with use_private_umask(), closing(Daemon(load(config), restoring=True)) as daemon:
        house = daemon.house
        count = snapshots.restore(folder, house.database, house.files, house.bucket, house.folders.models)
    say(f"Restored the database and {count} files.")
