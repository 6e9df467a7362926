"""Moves the bench to a setpoint and watches it. What it sees is judged elsewhere."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Iterable
from typing import Any

from labd.core.colors import parse_color
from labd.core.setpoints import Lamp, Setpoint
from labd.core.settings import Settings
from labd.rig.commands import Command, commands, exact_level, is_coarse
from labd.rig.devices import Devices
from labd.rig.looks import Sample, sample
from labd.rig.observations import Arrival, Observation
from labd.rig.settling import STEADY_FRAMES, Settled, Settling, Timing
from labd.rig.verdicts import Tolerance
from labd_drivers.device import DeviceError
from labd_drivers.light import LightState
from labd_drivers.sensor import Reading

SENSOR_TRIES = 5


class Rig:
    def __init__(self, settings: Settings, devices: Devices) -> None:
        self.settings, self.devices = settings, devices
        self.lag_s = {name: min(1.2 * sensor.period_s, 0.5) for name, sensor in devices.sensors.items()}
        """How far back each sensor's readings reach: a guess, until one has come."""
        self._lamps: dict[str, Lamp] = {}
        self._exposures_us: dict[str, int] = {}
        self._locked: dict[str, dict[str, int]] = {}
        self._settled = 0.0
        self.sampled_at = 0.0
        """When a camera last delivered a frame to a run."""
        self._recent: dict[str, deque[Sample]] = {name: deque(maxlen=8) for name in devices.cameras}

    @property
    def tolerance(self) -> Tolerance:
        sensor = self.devices.sensor
        return Tolerance(self.settings.checks.tolerance_percent / 100, sensor.count_lux if sensor else 0)

    def exact_level(self, setpoint: Setpoint) -> float:
        """The first lamp's, as its dimmer rounds it."""
        lamp = setpoint.lamps[0]
        return exact_level(lamp.level, self.devices.lights[lamp.name].steps)

    def caveats(self, setpoints: list[Setpoint]) -> list[str]:
        """What a plan that is accepted may still not get from this rig."""
        aimed = next((setpoint.lamps[0].name for setpoint in setpoints if setpoint.lux), None)
        if aimed and is_coarse(steps := self.devices.lights[aimed].steps):
            return [f'"{aimed}" has only {steps} levels, so a lux target may fall between two and be unreachable.']
        return []

    async def open(self, cameras: list[str], first: Setpoint | None = None) -> None:
        """An Arduino takes seconds to start, in which the lamps can already go to the `first` setpoint."""
        quick = [*self.devices.lights, *cameras]

        async def head_start() -> None:
            await self.devices.open(quick)
            if first:
                await self.go(first)

        outcomes = await asyncio.gather(
            head_start(), self.devices.open(list(self.devices.sensors)), return_exceptions=True
        )
        self.devices.raise_failures([*quick, *self.devices.sensors])
        if error := next(filter(None, outcomes), None):
            raise error

    async def close(self) -> None:
        self.forget()
        await self.devices.close()

    async def drop_silent_devices(self) -> None:
        """Closes the devices that no longer answer, so that `open` opens them afresh and leaves the others alone."""

        async def probe(name: str) -> None:
            try:
                if name in self.devices.lights:
                    await self.devices.lights[name].reachable()
                else:
                    await (self.devices.cameras | self.devices.sensors)[name].read(time.monotonic())
            except DeviceError:
                await self.devices.close([name])

        self.forget()
        await asyncio.gather(*map(probe, list(self.devices.opened)))

    def forget(self) -> None:
        """Stops trusting what the devices were last told, so that the next `go` tells them everything."""
        self._lamps.clear()
        self._exposures_us.clear()

    async def go(self, setpoint: Setpoint) -> Arrival:
        began = time.monotonic()
        exposures_us = dict(setpoint.exposures_us)
        await self._lock({name: us for name, us in exposures_us.items() if name not in self._exposures_us})
        unseen = []
        for lamp in setpoint.lamps:
            # Until its commands are through, an interruption leaves the lamp's state unknown.
            believed = self._lamps.pop(lamp.name, None)
            for command in commands(
                believed, lamp, self.devices.lights[lamp.name].steps, self.settings.reference.level
            ):
                settled = await self._obey(command, setpoint.cameras)
                self._settled = settled.at
                if not settled.seen:
                    unseen.append(command)
            self._lamps[lamp.name] = lamp
        await self._lock({name: us for name, us in exposures_us.items() if self._exposures_us[name] != us})
        return Arrival(began, max(began, self._settled), tuple(unseen))

    async def observe(self, arrival: Arrival, cameras: list[str], frames: int = 1) -> Observation:
        """Watches from the arrival until there are enough frames, and each sensor has read this light."""
        readings: dict[str, list[Reading]] = {name: [] for name in self.devices.sensors}
        samples: dict[str, list[Sample]] = {name: [] for name in cameras}
        wanted = max(frames, STEADY_FRAMES)

        def lux_is_read(own: list[Reading]) -> bool:
            return len(own) >= SENSOR_TRIES or any(reading.lux is not None for reading in own)

        async def listen(name: str) -> None:
            after = arrival.settled
            while True:
                reading = await self.devices.sensors[name].read(after)
                after, self.lag_s[name] = reading.at, reading.at - reading.began
                if reading.began >= arrival.settled:
                    readings[name].append(reading)

        async def film(name: str) -> None:
            after, whole, own = arrival.settled, 0, samples[name]
            while len(own) - whole <= wanted:
                taken = await self._sample(name, after)
                after = taken.frame.at
                if taken.frame.began >= arrival.settled:
                    own.append(taken)
                    whole += taken.cells is not None
                if whole >= wanted and all(lux_is_read(read) and after >= read[0].at for read in readings.values()):
                    return

        await _together(map(film, cameras), meanwhile=map(listen, readings))
        controls = await _together(self.devices.cameras[name].controls() for name in cameras)
        locked = {name: self._locked[name] for name in cameras}
        return Observation(arrival, samples, readings, dict(zip(cameras, controls, strict=True)), locked)

    async def visit(self, setpoint: Setpoint, frames: int = 1) -> Observation:
        return await self.observe(await self.go(setpoint), setpoint.cameras, frames)

    async def leave_safe(self) -> None:
        """Tries every light, whatever state the rig is in, and reports those that failed."""
        safe = self.settings.safe
        state = LightState(safe.level, parse_color(safe.color) if safe.level else None)

        async def leave(name: str) -> None:
            light = self.devices.lights[name]
            await self.devices.open([name])
            await light.set(state)
            # The run may have been cut off during a fade, and a bulb ignores commands then.
            await asyncio.sleep(light.settings.latency_s + light.settings.fade_s)
            await light.set(state)

        self.forget()
        for outcome in await asyncio.gather(*map(leave, self.devices.lights), return_exceptions=True):
            if outcome is not None:
                raise outcome

    async def _lock(self, exposures_us: dict[str, int]) -> None:
        async def lock(name: str) -> None:
            camera = self.devices.cameras[name]
            self._exposures_us.pop(name, None)
            trusted_from = await camera.lock(exposures_us[name])
            self._settled = max(self._settled, trusted_from)
            self._locked[name] = await camera.controls()
            self._exposures_us[name] = exposures_us[name]

        await _together(map(lock, exposures_us))

    async def _obey(self, command: Command, cameras: list[str]) -> Settled:
        light = self.devices.lights[command.light]
        # Each camera must have shown the old light, under its present exposure, before anything changes.
        first = await _together(self._newest(name) for name in cameras)
        await light.set(command.state)
        switch_on_s = light.settings.switch_on_s if command.from_off else 0
        timing = Timing(time.monotonic(), light.settings.latency_s, light.settings.fade_s, switch_on_s, command.changes)
        settling = Settling(cameras, timing, self.tolerance.noticeable)
        latest = dict(zip(cameras, first, strict=True))
        for name, taken in latest.items():
            settling.add(name, taken.frame.began, taken.frame.at, taken.cells)
        while True:
            name = min(latest, key=lambda camera: latest[camera].frame.at)
            taken = latest[name] = await self._sample(name, latest[name].frame.at)
            if settled := settling.add(name, taken.frame.began, taken.frame.at, taken.cells):
                return settled

    async def _newest(self, camera: str) -> Sample:
        after = time.monotonic() - 2 / self.devices.cameras[camera].settings.fps
        while (taken := await self._sample(camera, after)).frame.began < self._settled:
            after = taken.frame.at
        return taken

    async def _sample(self, camera: str, after: float) -> Sample:
        frame = await self.devices.cameras[camera].read(after)
        self.sampled_at = time.monotonic()
        # The frames that showed the light settling are often the first of the trial.
        for known in self._recent[camera]:
            if known.frame is frame:
                return known
        self._recent[camera].append(taken := await asyncio.to_thread(sample, frame))
        return taken


async def _together[T](work: Iterable[Awaitable[T]], meanwhile: Iterable[Awaitable[Any]] = ()) -> list[T]:
    """The results of `work`. The first failure, of these or of the endless `meanwhile`, stops them all."""
    tasks = [asyncio.ensure_future(each) for each in work]
    everything = tasks + [asyncio.ensure_future(each) for each in meanwhile]
    try:
        pending = set(everything)
        while not pending.isdisjoint(tasks):
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        return [task.result() for task in tasks]
    finally:
        for task in everything:
            task.cancel()
        await asyncio.gather(*everything, return_exceptions=True)
