"""`labd pair`: gets the key that a hub asks for."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import tomli_w
import typer

from labd.core.errors import InvalidError
from labd.core.schema import validate
from labd_drivers.device import DeviceError
from labd_drivers.hub import Bulb
from labd_drivers.network import is_loopback

app = typer.Typer(no_args_is_help=True, help="Pair with a light's hub.")

Table = dict[str, Any]
Out = Annotated[Path, typer.Option(dir_okay=False, help="Where to save the key.")]


@app.command()
def tradfri(
    host: Annotated[str, typer.Argument(help="The gateway's name or address.")],
    code: Annotated[
        str, typer.Option(prompt="Security code", hide_input=True, help="From the label under the gateway; not saved.")
    ],
    out: Out = Path("tradfri.json"),
) -> None:
    """Pair with an IKEA Tradfri gateway, and list its lights."""
    table = {"host": host, "credentials": _absolute(out)}
    _report("tradfri", table, lambda: on_tradfri(table, code))


@app.command()
def dirigera(
    host: Annotated[str, typer.Argument(help="The hub's name or address.")], out: Out = Path("dirigera.json")
) -> None:
    """Pair with an IKEA DIRIGERA hub, pin its certificate, and list its lights."""
    table = {"host": host, "credentials": _absolute(out)}
    _report("dirigera", table, lambda: on_dirigera(table, anew=True))


@app.command()
def zigbee2mqtt(
    host: Annotated[str, typer.Argument(help="The MQTT broker's name or address.")],
    username: Annotated[str | None, typer.Option(help="If the broker wants one; the password is asked for.")] = None,
    port: Annotated[int | None, typer.Option(show_default="1883, or 8883 with TLS")] = None,
    base_topic: Annotated[str | None, typer.Option(show_default="zigbee2mqtt")] = None,
    tls: Annotated[bool, typer.Option("--tls", help="Encrypt, and check the broker's certificate.")] = False,
    ca_file: Annotated[Path | None, typer.Option(help="A private authority that signed it; implies --tls.")] = None,
    allow_cleartext: Annotated[
        bool, typer.Option("--allow-cleartext", help="Send the login to a remote broker without TLS.")
    ] = False,
    out: Out = Path("zigbee2mqtt.json"),
) -> None:
    """Try a login at Zigbee2MQTT's broker, save it, and list the lights."""
    given = {"host": host, "port": port, "base_topic": base_topic, "tls": tls or None}
    given["allow_cleartext"] = allow_cleartext or None
    paths = {"ca_file": ca_file and _absolute(ca_file), "credentials": _absolute(out) if username else None}
    table = {key: value for key, value in (given | paths).items() if value is not None}
    _report("zigbee2mqtt", table, lambda: on_zigbee2mqtt(table, username, prompt_for_cleartext=False))


def on_tradfri(table: Table, code: str | None) -> Sequence[Bulb]:
    """With no `code`, the key that is saved is used."""
    from labd_drivers.tradfri import TradfriSettings, pairing

    settings = validate(TradfriSettings, table)
    if code is not None:
        asyncio.run(pairing.pair(settings, code.strip()))
        _say_saved(settings.credentials)
    return asyncio.run(pairing.paired_lights(settings))


def on_dirigera(table: Table, anew: bool) -> Sequence[Bulb]:
    from labd_drivers.dirigera import DirigeraSettings, pairing

    settings = validate(DirigeraSettings, table)
    if anew:
        words = f"Press the action button under the hub, within {pairing.BUTTON_S} s."
        asyncio.run(pairing.pair(settings, lambda: typer.echo(words)))
        _say_saved(settings.credentials)
    return asyncio.run(pairing.paired_lights(settings))


def on_zigbee2mqtt(table: Table, username: str | None, prompt_for_cleartext: bool = True) -> Sequence[Bulb]:
    """With no `username`, the login that is saved is used, if the table names one. Consent is added to `table`."""
    from labd_drivers.zigbee2mqtt import Zigbee2MqttSettings, pairing
    from labd_drivers.zigbee2mqtt.settings import Login

    exposes_login = "credentials" in table and not table.get("tls") and not is_loopback(table["host"])
    if prompt_for_cleartext and exposes_login:
        table["allow_cleartext"] = typer.confirm("Without TLS the login crosses the network in clear text. Allow that?")
    settings = validate(Zigbee2MqttSettings, table)
    if username and settings.credentials:
        login = Login(username, typer.prompt("Its password", "", hide_input=True, show_default=False))
        asyncio.run(pairing.pair(settings, login, settings.credentials))
        _say_saved(settings.credentials)
    return asyncio.run(pairing.paired_lights(settings))


def describe(light: Bulb) -> str:
    remarks = [light.model, *["not reachable"] * (not light.reachable), *["no colours"] * (not light.takes_color)]
    return f'"{light.name}" ({", ".join(remarks)})'


def _absolute(path: Path) -> str:
    return str(path.expanduser().absolute())


def _say_saved(path: Path) -> None:
    typer.echo(f"Paired. The key is in {path}; keep it private.")


def _report(driver: str, table: Table, find: Callable[[], Sequence[Bulb]]) -> None:
    try:
        lights = find()
    except (DeviceError, InvalidError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(1) from None
    if not lights:
        typer.echo("The hub has no lights yet; add the bulb to it.")
    for light in lights:
        typer.echo(f"  {light.id}  {describe(light)}")
    bulb = {"bulb": max(lights, key=lambda light: light.takes_color).id} if lights else {}
    typer.echo(f"\nAdd this to labd.toml{', with the id of your bulb' if len(lights) > 1 else ''}:\n")
    typer.echo(tomli_w.dumps({"lights": {"lamp": {"driver": driver} | table | bulb}}), nl=False)
