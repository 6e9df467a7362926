"""`labd conform`: the conformance suite for a light's driver."""

import asyncio
from typing import Annotated

import typer

from labd.cli.local import DEFAULT_CONFIG, ConfigFile
from labd.cli.output import AsJson, say, say_json
from labd.core.errors import InvalidError, LabdError, nearest
from labd.core.rigs import Finding
from labd_drivers.device import DeviceError


def conform(
    config: ConfigFile = DEFAULT_CONFIG,
    light: Annotated[str | None, typer.Option(show_default="the first", help="Its name in the settings.")] = None,
    unplug: Annotated[bool, typer.Option("--unplug", help="Also ask you to take the hub off the network.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check a light's driver against its bulb, as the cameras see it. No run may be using the rig."""
    from labd.daemon.config import load
    from labd.rig import conformance
    from labd.rig.rig import Rig

    loaded = load(config)
    lights = loaded.devices.lights
    if not lights or not loaded.devices.cameras:
        raise InvalidError(f"{config} needs a light to check, and a camera that sees it")
    if (name := light or next(iter(lights))) not in lights:
        raise InvalidError(f'{config} has no light "{name}": {nearest(name, lights)}')
    checks: list[conformance.Check] = [*conformance.CHECKS, *[conformance.outage(_ask_to_switch)] * unplug]
    findings: list[Finding] = []

    async def examine() -> None:
        async for finding in conformance.examine(Rig(loaded.settings, loaded.devices), name, checks):
            findings.append(finding)
            if not as_json:
                say(f"{finding.verdict:8} {finding.subject:12} {finding.message}")

    try:
        asyncio.run(examine())
    except DeviceError as error:
        raise LabdError(str(error)) from None
    if as_json:
        say_json(findings)
    if any(finding.verdict == "problem" for finding in findings):
        raise typer.Exit(1)


async def _ask_to_switch(on: bool) -> None:
    words = "Plug the hub's network cable in again" if on else "Pull out the hub's network cable"
    await asyncio.to_thread(typer.prompt, f"{words}, and press Enter", "", show_default=False, err=True)
