"""How the daemon and its rig are doing."""

import asyncio
from typing import Any, Literal

import prometheus_client as prometheus
from sqlalchemy import Connection

from labd.core.clock import now
from labd.core.rigs import DeviceStatus, Finding, Health, RigStatus
from labd.core.runs import ACTIVE, State
from labd.daemon.daemon import Daemon
from labd.daemon.house import House
from labd.rig import doctor as checkup
from labd.rig.physical import load_calibration, shape
from labd.store import daemons, rigs, runs, scorings, trials
from labd.store.daemons import Seen
from labd.store.database import DatabaseDownError
from labd.store.files import OutOfReachError

HEALTH_S = 3


async def health(daemon: Daemon) -> Health:
    house = daemon.house
    try:
        async with asyncio.timeout(HEALTH_S):
            counts = await house.database.read(runs.count_by_state, house.name)
    except (*DatabaseDownError, TimeoutError):
        counts = None
    checks = {
        "database": counts is not None,
        "lanes": daemon.alive,
        "runs": counts is not None and not counts.get(State.STALLED) and not house.watchdog.has_active_stall(),
        "disk": house.files.free_bytes() >= house.settings.min_free_gb * 1e9,
    }
    checks |= {"bucket": not daemon.storekeeper.trouble} if house.bucket else {}
    return Health(healthy=all(checks.values()), checks=checks)


async def doctor(daemon: Daemon) -> list[Finding]:
    house = daemon.house
    calibration = await house.database.read(load_calibration, house.rig)
    async with daemon.rig_lane.borrowed(light_for_s=0):
        findings = await checkup.examine(house.rig, shape(house.rig, calibration))
    free_gb = house.files.free_bytes() / 1e9
    enough = checkup.ok if free_gb > house.settings.min_free_gb else checkup.problem
    findings.append(enough("disk", f"{free_gb:.0f} GB free; capture pauses below {house.settings.min_free_gb:g}"))
    findings.append(
        checkup.ok("clock", f"{now().astimezone(house.settings.timezone):%H:%M} in {house.settings.timezone}")
    )
    if calibration:
        findings.append(checkup.ok("calibration", f"version {calibration.version}, {len(calibration.curves)} colours"))
    elif house.rig.devices.lights:
        findings.append(checkup.warning("calibration", "none yet; sweeps run faster after `labd calibrate`"))
    return findings + await _beyond(house)


async def _beyond(house: House) -> list[Finding]:
    findings = [
        checkup.problem("alerts", f"address {number} did not take a test alert: {reason}")
        if reason
        else checkup.ok("alerts", f"a test alert was sent to address {number}")
        for number, reason in (await house.alerts.send_test()).items()
    ]
    if house.bucket:
        try:
            await asyncio.to_thread(house.bucket.probe)
            findings.append(checkup.ok("bucket", f"it answers; {len(house.files.spool)} files are waiting for it"))
        except OutOfReachError as error:
            findings.append(checkup.problem("bucket", str(error)))
    if cluster := house.executor.cluster:
        count = await cluster.count_workers()
        findings.append((checkup.ok if count else checkup.problem)("dask", f"workers at {cluster.address}: {count}"))
    return findings


def every_rig(db: Connection, daemon: Daemon) -> list[RigStatus]:
    """This daemon's own first."""
    name = daemon.house.name
    return [_rig_status(db, seen) for seen in (Seen(name, now(), True, own(daemon)), *daemons.others(db, name))]


def own(daemon: Daemon) -> dict[str, Any]:
    """What only a rig's own daemon knows of it, as JSON."""
    house = daemon.house
    return {
        "simulated": house.settings.simulated,
        "timezone": house.settings.timezone.key,
        "run": daemon.rig_lane.run,
        "devices": [device.model_dump() for device in _devices(daemon)],
        "disk_free_bytes": house.files.free_bytes(),
        "spooled": len(house.files.spool) + len(house.files.fresh) if house.bucket else None,
        "bucket_trouble": daemon.storekeeper.trouble,
        "dask": house.settings.dask,
    }


def _rig_status(db: Connection, seen: Seen) -> RigStatus:
    standing, told = rigs.standing(db, seen.rig), seen.status
    if not seen.up:
        told = told | {
            "run": None,
            "devices": [each | {"state": "unknown", "detail": None} for each in told["devices"]],
        }
    return RigStatus(
        name=seen.rig,
        up=seen.up,
        seen_at=seen.at,
        setup=standing.values,
        setup_confirmed=not standing.doubtful,
        declarable_run=standing.get_declarable_run(),
        calibration=rigs.calibration_summary(db, seen.rig),
        **told,
    )


def _devices(daemon: Daemon) -> list[DeviceStatus]:
    devices, found = daemon.house.rig.devices, []
    groups: dict[Literal["light", "sensor", "camera"], list[str]]
    groups = {"light": list(devices.lights), "sensor": list(devices.sensors), "camera": list(devices.cameras)}
    for kind, names in groups.items():
        for name in names:
            if info := devices.opened.get(name):
                found.append(DeviceStatus(name=name, kind=kind, state="open", detail=info.model))
            elif error := devices.failures.get(name):
                found.append(DeviceStatus(name=name, kind=kind, state="failed", detail=str(error)))
            else:
                found.append(DeviceStatus(name=name, kind=kind, state="idle", detail=None))
    return found


def metrics(db: Connection, daemon: Daemon) -> bytes:
    house, registry = daemon.house, prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)

    def gauge(name: str, meaning: str, values: dict[str, float], label: str = "rig") -> None:
        family = prometheus.Gauge(f"labd_{name}", meaning, [label], registry=registry)
        for key, value in values.items():
            family.labels(key).set(value)

    counts = runs.count_by_state(db, house.name)
    going = runs.listing(db, [*ACTIVE, State.SCORING], rig=house.name)
    current = daemon.rig_lane.run
    gauge("runs", "Runs by state", {state: counts.get(state, 0) for state in State}, "state")
    gauge(
        "steps_left",
        "Steps with no good trial yet",
        {str(r.id): r.progress.steps - r.progress.steps_ok for r in going},
        "run",
    )
    gauge("time_left_seconds", "Estimated capture time", {str(run.id): run.time_left_s or 0 for run in going}, "run")
    backlog = scorings.count_pending(db, house.name)
    gauge("scorings_owed", "Frames times detectors not yet scored", {house.name: backlog})
    by_status = dict[str, float](trials.count_by_status(db, current)) if current else {}
    gauge("trials", "Trials of the run that has the rig", by_status, "status")
    gauge("device_failed", "1 if it would not open", {d.name: d.state == "failed" for d in _devices(daemon)}, "device")
    gauge("disk_free_bytes", "Free space in the data folder", {house.name: house.files.free_bytes()})
    gauge("rig_up", "1 if its daemon is running", {rig.name: rig.up for rig in every_rig(db, daemon)})
    gauge("files_spooled", "Files that wait for the bucket", {house.name: len(house.files.spool)})
    return prometheus.generate_latest(registry)
