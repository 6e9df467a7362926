"""Puts the bench together, and runs it until a signal stops it."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, closing, nullcontext
from pathlib import Path

import cv2
import filelock
import tomli_w

from labd.sim import control, hubs
from labd.sim.camera import Camera
from labd.sim.cl200a import Cl200a
from labd.sim.faults import Faults, Parts
from labd.sim.folder import SETTINGS, STATE, Identity, write_whole
from labd.sim.hand import control_methods
from labd.sim.ledger import Ledger
from labd.sim.modbus import ModbusProbe
from labd.sim.models import MODELS
from labd.sim.options import BenchError, Options
from labd.sim.photocell import Photocell
from labd.sim.port import Instrument, Port
from labd.sim.radio import Radio
from labd.sim.room import Room
from labd.sim.scene import Scene
from labd.sim.settings import camera_socket, settings_table
from labd.sim.sketches import Sketch
from labd.sim.truth import TruthLog
from labd.sim.wire import serving


def run(folder: Path, options: Options, on_ready: Callable[[str], None]) -> None:
    """`on_ready` is told where the hub is, and how to pair with it."""
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / SETTINGS).exists() and not (folder / STATE).exists():
        raise BenchError(f"{folder / SETTINGS} was not written by a virtual bench; choose another folder")
    try:
        lock = filelock.FileLock(folder / "bench.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise BenchError(f"a virtual bench is already running in {folder}; stop it, or choose another folder") from None
    # Its worker threads would only spin between frames.
    cv2.setNumThreads(0)
    with lock:
        (folder / SETTINGS).unlink(missing_ok=True)
        asyncio.run(_serve(folder, options, on_ready))


def _instrument(options: Options, room: Room, ledger: Ledger) -> Instrument | None:
    cell = Photocell(room, options.spectral_error, options.seed, lambda: ledger.find("sensor_stuck"))
    match options.sensor:
        case "none":
            return None
        case "modbus":
            return ModbusProbe(cell, options.sensor_period_s, options.speed)
        case "cl200a":
            return Cl200a(cell, options.speed)
        case sketch:
            return Sketch(sketch, cell, options.sensor_period_s, options.speed)


async def _serve(folder: Path, options: Options, on_ready: Callable[[str], None]) -> None:
    speed, seed = options.speed, options.seed
    models = {name: model.shrunk(speed) if options.small else model for name, model in MODELS.items()}
    scene = Scene(options.photo, round(max(model.sizes[0][0] / model.field for model in models.values())))
    room, identity = Room(options.lamps, speed), Identity.of(folder)
    async with AsyncExitStack() as stack:
        log = stack.enter_context(closing(TruthLog(folder)))
        ledger = Ledger(log)
        radios = [Radio(name, bulb, ledger, log, speed, seed) for name, bulb in room.bulbs.items()]
        wiring, loop = hubs.Wiring(identity, radios, ledger, speed), asyncio.get_running_loop()
        hub = hubs.build(options.hub, wiring)
        try:
            await hub.start()
        except OSError as error:
            raise BenchError(
                f"the hub cannot listen on {identity.host} ({error.strerror}); "
                f"delete {folder / STATE} to give it a new address"
            ) from error
        stack.push_async_callback(hub.stop)
        stopped = asyncio.Event()

        def stop() -> None:
            stopped.set()
            ledger.heal()  # A hub may be waiting out a fault.
            wiring.rebooted.set()

        def forget_sessions() -> None:
            loop.call_soon_threadsafe(wiring.rebooted.set)

        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop)

        cameras = {name: Camera(name, model, room, scene, ledger, log, speed, seed) for name, model in models.items()}
        for name, camera in cameras.items():
            stack.enter_context(serving(camera_socket(folder, name), camera.session))
        instrument = _instrument(options, room, ledger)
        port = Port(folder, instrument, ledger, seed) if instrument else None
        if port:
            stack.enter_context(port.running())

        parts = Parts(room, scene, cameras, port, forget_sessions)
        faults = Faults(parts, ledger, options)
        wiring.on_new_setting = faults.roll
        stack.callback(faults.heal)
        methods = control_methods(parts, faults, ledger, identity.security_code)
        stack.enter_context(serving(folder / control.SOCKET, lambda: nullcontext(methods)))

        table = settings_table(folder, options, hub, instrument, models)
        write_whole(folder / SETTINGS, tomli_w.dumps(table), 0o644)
        stack.callback((folder / SETTINGS).unlink, missing_ok=True)
        on_ready(hub.greeting)
        while await wiring.rebooted.wait() and not stopped.is_set():
            wiring.rebooted.clear()
            await hub.reboot()
