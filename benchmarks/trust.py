"""Is every stored frame what its label says? Sweeps on a faulty bench, held against the bench's own log."""

import argparse
import asyncio
import hashlib
import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_args

from labd.daemon.config import load
from labd.rig.devices import gives
from labd.sim.faults import KINDS
from labd.sim.options import HubKind
from labd_drivers import registry
from labd_drivers.colors import PRESETS
from labd_drivers.device import DeviceError
from labd_drivers.light import LightState
from tests.audit import fault_of, mislabelled
from tests.bench import run_bench
from tests.lab import serve_bench
from tests.rig.readings import misread

LEVELS = [25, 45, 62, 80, 97]
PLANS = {
    "levels": {"sweep": {"color": list(PRESETS), "level": LEVELS}},
    "colors": {"sweep": {"color": list(PRESETS), "level": [60]}},
    "lux": {
        "sweep": {"color": ["warm-white", "cool-daylight", "saturated-red", "lime", "pink"], "lux": [4, 15, 35, 61]}
    },
}


def sweep(served, name, options, seed, totals, reasons):
    """A round. One that is too short for every colour takes some at random."""
    factors = PLANS[name]["sweep"]
    colors, each = colors_through(options.hub, factors["color"]), len(factors.get("level") or factors["lux"])
    colors = random.Random(seed).sample(colors, max(1, min(len(colors), options.round // each)))
    repeats = max(1, options.round // (len(colors) * each))
    plan = {"sweep": factors | {"color": colors}, "frames": 3, "repeats": repeats}
    began, run = time.monotonic(), served.lab.submit(plan).follow(progress=False)
    trials, wrong = served.lab.trials(run=run), mislabelled(served, run)
    wrong_lux = misread(served.bench, served.lab.frames(run=run))
    totals["misread"] += len(wrong_lux)
    counts = trials.status.value_counts().to_dict()
    totals.update(
        counts | {"steps": run.progress.steps, "frames": run.progress.steps_ok * 6, "mislabelled": len(wrong)}
    )
    totals["between steps"] += int(trials.reason.str.contains("between two steps").sum())
    reasons.update(trials[trials.status == "rejected"].reason.str.split(":").str[0])
    print(f"{name}: {time.monotonic() - began:.0f} s, {counts}, {len(wrong)} frames mislabelled", flush=True)
    for line in dict.fromkeys(wrong + wrong_lux):
        print("  WRONG", line)


def colors_through(hub, colors):
    """A hub that cannot give a colour refuses the plan, so these plans leave such colours out."""
    driver = registry.driver("lights", hub)
    light = driver("lamp", driver.Settings(host="127.0.0.1"))
    return [name for name in colors if gives(light, PRESETS[name])]


def with_labd(folder, options):
    """Two benches side by side, one calibrated, until there are enough steps and every fault has fired often enough."""
    totals, reasons, fired, seeds = Counter(), Counter(), Counter(), itertools.count(options.seed * 1000)

    def rounds(own, calibrated):
        if calibrated and not (own / "data").exists():
            with serve_bench(own, speed=options.speed, hub=options.hub) as served:
                served.finish({"kind": "calibration"}, seconds=900)
        for name in itertools.cycle([options.plan] if options.plan else ["levels", "lux", "levels"]):
            if totals["steps"] >= options.steps and (
                not options.faults or min(map(fired.__getitem__, KINDS)) >= options.each
            ):
                return
            # Each round has a fresh bench, since the first nudge of a camera outdates a calibration's pictures.
            for log in own.glob("truth*.jsonl"):
                log.unlink()
            with serve_bench(
                own, speed=options.speed, faults=options.faults, seed=(seed := next(seeds)), hub=options.hub
            ) as served:
                sweep(served, name, options, seed, totals, reasons)
                fired.update(fault.name for fault in served.bench.truth().faults)
                print(f"  {own.name}; so far {totals['steps']} steps and {fired.total()} faults", flush=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(rounds, [folder / "surveyed", folder / "calibrated"], [False, True]))
    trials = totals["ok"] + totals["rejected"] + totals["superseded"] + totals["unreachable"]
    reachable = totals["steps"] - totals["unreachable"]
    print(f"\nlabd: {totals['mislabelled']} of {totals['frames']} frames mislabelled, over {totals['steps']} steps")
    rejected = totals["rejected"] / max(trials, 1)
    print(f"  {totals['ok']} of {reachable} reachable steps ok; {rejected:.2%} of trials rejected")
    print(f"  {totals['misread']} ok trials have a wrong lux_measured")
    print(f"  unreachable: {totals['unreachable']}, of which {totals['between steps']} between two steps of the dimmer")
    print(f"  rejected as: {dict(reasons)}")
    print(f"  faults fired: {dict(fired)}; the rarest {min(fired[name] for name in KINDS)} times")
    return totals["mislabelled"] == totals["misread"] == 0 and totals["ok"] >= 0.99 * reachable


async def set_sleep_read(bench, steps, seed):
    """The usual script, at its best: labd's drivers, controls locked afresh, a wait that suffices, a retry on error."""
    devices, choose, taken = load(bench.settings).devices, random.Random(seed).choice, []
    lamp = devices.lights["lamp"]
    colors = [color for color in PRESETS.values() if gives(lamp, color)]
    while len(taken) < steps * 6:
        level, color = choose(LEVELS), choose(colors)
        try:
            await devices.open(list(devices.every))
            await lamp.set(LightState(level, color))
            for camera in devices.cameras.values():
                await camera.lock(camera.settings.exposure_us)
            await asyncio.sleep(lamp.settings.latency_s + lamp.settings.fade_s)
            lit, own = time.monotonic(), []
            for camera in devices.cameras.values():
                after = lit + 2 / camera.settings.fps
                for _ in range(3):
                    frame = await camera.read(after)
                    after = frame.at
                    own.append((hashlib.sha256(frame.data).hexdigest(), level, color))
            taken += own
        except DeviceError:
            await devices.close()
    await devices.close()
    return taken


def without_labd(folder, options):
    with run_bench(folder, speed=options.speed, faults=options.faults, seed=options.seed, hub=options.hub) as bench:
        taken = asyncio.run(set_sleep_read(bench, options.steps, options.seed))
        logged, fired = bench.truth().by_sha256(), len(bench.truth().faults)
    wrong = sum(all(fault_of(true, level, color) for true in logged[sha256]) for sha256, level, color in taken)
    print(
        f"set, sleep, read: {wrong} of {len(taken)} frames mislabelled, over {options.steps} steps and {fired} faults"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hub", choices=get_args(HubKind), default="tradfri")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--round", type=int, default=100, help="steps on each fresh bench")
    parser.add_argument("--plan", choices=PLANS, help="only this one")
    parser.add_argument("--faults", type=float, default=0.06)
    parser.add_argument("--each", type=int, default=20, help="how often each fault must fire")
    parser.add_argument("--speed", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=["labd", "script"])
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        passed = options.only == "script" or with_labd(folder / "labd", options)
        if options.only != "labd":
            without_labd(folder / "script", options)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
