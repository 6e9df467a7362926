"""An RS-485 lux probe that speaks Modbus RTU. The defaults are those of DFRobot's SEN0644."""

import threading
import time
from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import ConfigDict, Field
from pymodbus.client import ModbusSerialClient
from pymodbus.exceptions import ConnectionException, ModbusException
from pymodbus.pdu import ModbusPdu, PDUexception

from labd_drivers.device import DeviceError, DeviceSettings, SettingsPath, SetupError
from labd_drivers.lux.lines import SATURATED
from labd_drivers.lux.port import PortSensor
from labd_drivers.sensor import Reading

_REPLY_S = 0.5
_REFUSALS = {1: "function", 2: "register", 3: "words"}
"""The setting that each Modbus exception code finds fault with."""


class ModbusSettings(DeviceSettings):
    model_config = ConfigDict(serialize_by_alias=True)

    port: SettingsPath
    baud: int = Field(9600, gt=0)
    address: int = Field(1, ge=1, le=247)
    function: Literal[3, 4] = 3
    # A field cannot be called `register`: every model class has a method of that name.
    first_register: int = Field(2, ge=0, le=0xFFFF, alias="register")
    words: Literal[1, 2] = 2
    scale: float = Field(0.001, gt=0, description="Lux per count.")
    saturated_lux: float = Field(200_000, gt=0)
    period_s: float = Field(0.5, gt=0, le=600)
    integration_s: float = Field(0.5, gt=0, le=600, description="How often the probe itself renews its register.")
    timeout_s: float = Field(3, gt=0, le=3600, description="How long an overdue reply is a failure.")


def to_lux(registers: Sequence[int], settings: ModbusSettings) -> float | str:
    """Lux from the registers, high word first, or the reason why they hold none."""
    if len(registers) != settings.words:
        return f"the probe sent {len(registers)} registers instead of {settings.words}"
    lux = round(int.from_bytes(b"".join(word.to_bytes(2) for word in registers)) * settings.scale, 9)
    return SATURATED if lux >= settings.saturated_lux or set(registers) == {0xFFFF} else lux


class ModbusSensor(PortSensor):
    Settings = ModbusSettings

    def __init__(self, name: str, settings: ModbusSettings) -> None:
        self.settings = settings
        self.count_lux = settings.scale
        self.period_s = settings.period_s
        patience_s = settings.period_s + settings.timeout_s
        super().__init__(name, "Modbus lux probe", settings.port, boot_s=patience_s + _REPLY_S, silence_s=patience_s)

    def _readings(self, stop: threading.Event) -> Iterator[Reading]:
        client = ModbusSerialClient(str(self._port), baudrate=self.settings.baud, timeout=_REPLY_S, retries=0)
        give_up = time.monotonic() + self.settings.timeout_s
        proven = False
        try:
            while not stop.is_set():
                asked = time.monotonic()
                reading = None
                if reply := self._ask(client):
                    if not proven and isinstance(reply, PDUexception) and reply.exception_code in _REFUSALS:
                        setting = _REFUSALS[reply.exception_code]
                        raise SetupError(f'{self._label}: the probe refuses the setting "{setting}"; see its manual')
                    reading = self._reading(asked, reply)
                    proven = proven or reading.fault in (None, SATURATED)
                if proven and reading:
                    yield reading
                elif not proven and asked > give_up:
                    raise DeviceError(
                        f"{self._label}: {reading.fault if reading else 'no reply'} at address {self.settings.address} "
                        f"on {self._port}; check the probe's power, its A and B wires, and baud"
                    )
                stop.wait(asked + self.period_s - time.monotonic())
        finally:
            client.close()

    def _ask(self, client: ModbusSerialClient) -> ModbusPdu | None:
        """None for a reply that was lost or garbled."""
        settings = self.settings
        read = client.read_holding_registers if settings.function == 3 else client.read_input_registers
        try:
            return read(settings.first_register, count=settings.words, device_id=settings.address)
        except ConnectionException as error:
            raise OSError("the port did not open, or was lost") from error
        except ModbusException:
            # RTU replies carry no id, so one that comes late must be let in, to be flushed before the next request.
            time.sleep(_REPLY_S)
            return None

    def _reading(self, asked: float, reply: ModbusPdu) -> Reading:
        began, at = asked - 2 * self.settings.integration_s, time.monotonic()
        if isinstance(reply, PDUexception):
            fault = f"Modbus exception {reply.exception_code}"
            return Reading(began, at, None, fault, fault)
        raw = " ".join(f"{word:04X}" for word in reply.registers)
        lux = to_lux(reply.registers, self.settings)
        return Reading(began, at, None, raw, lux) if isinstance(lux, str) else Reading(began, at, lux, raw)
