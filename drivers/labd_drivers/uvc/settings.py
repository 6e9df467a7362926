"""A webcam's table in the settings file."""

from typing import Literal, Self

from pydantic import Field, model_validator

from labd_drivers.camera import CameraSettings
from labd_drivers.device import DeviceInfo
from labd_drivers.uvc.exposure import Exposures, is_lifecam


class UvcSettings(CameraSettings):
    device: str = Field(min_length=1, description="A path, best under /dev/v4l, or SCHEME:ADDRESS.")
    format: Literal["jpeg", "bgr"] = "jpeg"
    model: str | None = Field(None, description="Lets exposures be checked before the camera has been opened.")
    exposure_locked: bool = Field(True, description="False accepts a camera whose exposure cannot be set.")
    white_balance_k: int = Field(4500, gt=0)
    gain: int | None = None
    focus: int | None = None
    power_line_hz: Literal[0, 50, 60] | None = None
    lock_frames: int = Field(4, ge=0, le=300, description="How many frames a new exposure takes to show.")
    timeout_s: float = Field(3, gt=0, le=600, description="How long a silence is a failure.")

    def exposures(self) -> Exposures:
        return Exposures(self.fps, is_lifecam(DeviceInfo(self.model or self.device.replace("_", " "))))

    @model_validator(mode="after")
    def _usable_exposure(self) -> Self:
        if self.exposure_locked:
            self.exposures().check(self.exposure_us)
        return self
