"""A DFRobot SEN0644 light probe: Modbus RTU at address 1."""

import math
import struct

from labd.sim.photocell import Photocell

ADDRESS, READ_REGISTERS = 1, 3
ILLEGAL_FUNCTION, ILLEGAL_ADDRESS = 1, 2
REQUEST_BYTES = 8
COUNT_LUX = 0.001


def with_crc(body: bytes) -> bytes:
    crc = 0xFFFF
    for byte in body:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0xA001 if crc & 1 else 0)
    return body + crc.to_bytes(2, "little")


def respond(request: bytes, millilux: int) -> bytes:
    address, function, first, count = struct.unpack(">BBHH", request[:6])
    if address != ADDRESS:
        return b""
    registers = {0x02: millilux >> 16, 0x03: millilux & 0xFFFF, 0x46: 5}
    asked = range(first, first + count)
    if function != READ_REGISTERS or not asked or not registers.keys() >= set(asked):
        reason = ILLEGAL_ADDRESS if function == READ_REGISTERS else ILLEGAL_FUNCTION
        return with_crc(bytes([address, function | 0x80, reason]))
    return with_crc(struct.pack(f">BBB{count}H", address, function, 2 * count, *(registers[at] for at in asked)))


class ModbusProbe:
    def __init__(self, cell: Photocell, period_s: float, speed: float) -> None:
        self._cell, self._period_s = cell, period_s / speed
        self.baud: int | None = 9600
        self.settings: dict[str, str | float] = {
            "driver": "modbus",
            "period_s": self._period_s,
            "integration_s": self._period_s,
        }
        self.due = math.inf
        self._heard = b""
        self._held = (-math.inf, 0)

    def restart(self, now: float) -> None:
        self._heard = b""

    def exchange(self, heard: bytes, now: float) -> bytes:
        self._heard += heard
        said = b""
        while len(request := self._heard[:REQUEST_BYTES]) == REQUEST_BYTES:
            whole = with_crc(request[:-2]) == request
            self._heard = self._heard[REQUEST_BYTES if whole else 1 :]
            said += respond(request, self._millilux(now)) if whole else b""
        return said

    def _millilux(self, now: float) -> int:
        """It measures at its own pace, and a request gets the last finished measurement."""
        finished = now // self._period_s * self._period_s
        if finished != self._held[0]:
            self._held = finished, self._cell.counts(finished - self._period_s / 2, finished, COUNT_LUX)
        return self._held[1]
