"""Builds a rig's drivers from its settings, and opens them together."""

import asyncio
from collections.abc import Callable
from typing import Any, get_args

from labd.core.errors import InvalidError, nearest
from labd.core.schema import MOST_PROBLEMS, spelling, validate
from labd.core.setpoints import Setpoint
from labd.core.settings import Settings, Tables
from labd.rig.commands import check_level
from labd_drivers import registry
from labd_drivers.camera import Camera
from labd_drivers.colors import Color
from labd_drivers.device import Device, DeviceError, DeviceInfo, SetupError
from labd_drivers.light import Light
from labd_drivers.sensor import LuxSensor

OPEN_S = 60
"""A backstop for drivers from other packages; ours give up sooner."""


class Devices:
    def __init__(self, settings: Settings, context: dict[str, Any]) -> None:
        problems: list[str] = []
        self.lights: dict[str, Light] = _build("lights", settings.lights, context, problems)
        self.sensors: dict[str, LuxSensor] = _build("sensors", settings.sensors, context, problems)
        self.cameras: dict[str, Camera] = _build("cameras", settings.cameras, context, problems)
        if problems:
            raise InvalidError("\n".join(problems))
        self.every: dict[str, Device] = {**self.lights, **self.sensors, **self.cameras}
        self.opened: dict[str, DeviceInfo] = {}
        self.failures: dict[str, DeviceError] = {}
        """Why each device failed when it was last opened."""

    @property
    def sensor(self) -> LuxSensor | None:
        """The first one, which `lux` means."""
        return next(iter(self.sensors.values()), None)

    def check(self, *setpoints: Setpoint) -> None:
        """Refuses setpoints that a device cannot take, with every reason at once."""
        problems = []

        def note(prefix: str, check: Callable[..., None], *arguments: object) -> None:
            try:
                check(*arguments)
            except ValueError as error:
                problems.append(f"{prefix}{error}")

        lamps = {lamp for setpoint in setpoints for lamp in setpoint.lit}
        for name, color in {(lamp.name, lamp.color) for lamp in lamps}:
            note(f'light "{name}": ', self.lights[name].check, color)
        for name, level in {(lamp.name, lamp.level) for lamp in lamps}:
            note(f'light "{name}": ', check_level, level, self.lights[name].steps)
        for name, exposure_us in {pair for setpoint in setpoints for pair in setpoint.exposures_us}:
            note("", self.cameras[name].check, exposure_us)
        if problems:
            more = [f"and {len(problems) - MOST_PROBLEMS} more"] * (len(problems) > MOST_PROBLEMS)
            raise InvalidError("\n".join(sorted(problems)[:MOST_PROBLEMS] + more))

    async def open(self, names: list[str]) -> None:
        """Opens those that are not open yet, and reports every failure at once."""
        if gone := [name for name in names if name not in self.every]:
            raise SetupError(f'the settings no longer have a device "{gone[0]}"')
        await asyncio.gather(*(self._open(name) for name in names if name not in self.opened))
        self.raise_failures(names)

    def raise_failures(self, names: list[str]) -> None:
        if failed := [self.failures[name] for name in names if name in self.failures]:
            kind = SetupError if any(isinstance(error, SetupError) for error in failed) else DeviceError
            raise kind("; ".join(map(str, failed)))

    async def _open(self, name: str) -> None:
        try:
            async with asyncio.timeout(OPEN_S):
                self.opened[name] = await self.every[name].open()
            self.failures.pop(name, None)
        except DeviceError as error:
            self.failures[name] = error
        except TimeoutError:
            self.failures[name] = DeviceError(f'"{name}" did not open within {OPEN_S} s')
        finally:
            if name not in self.opened:
                await self.every[name].close()

    async def close(self, names: list[str] | None = None) -> None:
        closing = [name for name in self.opened if names is None or name in names]
        for name in closing:
            del self.opened[name]
        await asyncio.shield(asyncio.gather(*(self.every[name].close() for name in closing)))


def gives(light: Light, color: Color) -> bool:
    try:
        light.check(color)
    except ValueError:
        return False
    return True


def _choices(annotation: object) -> list[object]:
    """The words that a `Literal` field allows, so that they can be typed in any case."""
    return [word for part in get_args(annotation) for word in ([part] if isinstance(part, str) else _choices(part))]


def _build(group: registry.Group, tables: Tables, context: dict[str, Any], problems: list[str]) -> dict[str, Any]:
    built = {}
    for name, table in tables.items():
        fields = dict(table)
        kind = spelling(fields.pop("driver", "")).replace("_", "-")
        known = {spelling(each).replace("_", "-"): each for each in registry.names(group)}
        if kind not in known:
            what = f'unknown driver "{kind}"' if kind else "this is needed"
            problems.append(f"{group}.{name}.driver: {what}: {nearest(kind, known.values())}")
            continue
        try:
            driver = registry.driver(group, known[kind])
        except Exception as error:  # Importing another package can raise anything.
            problems.append(f'{group}.{name}.driver: "{kind}" could not be loaded: {error!r}')
            continue
        for field, declared in driver.Settings.model_fields.items():
            if field in fields and spelling(fields[field]) in _choices(declared.annotation):
                fields[field] = spelling(fields[field])
        try:
            built[name] = driver(name, validate(driver.Settings, fields, f"{group}.{name}", context))
        except InvalidError as error:
            problems.append(str(error))
    return built
