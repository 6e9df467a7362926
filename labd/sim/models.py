"""The two webcams: their controls, modes, framing and colour response."""

from dataclasses import dataclass, replace

import numpy as np

from labd.sim.timeline import Vector
from labd_drivers.uvc.seam import Control, Mode

AUTO_EXPOSURE, EXPOSURE, DYNAMIC_FRAMERATE = 0x009A0901, 0x009A0902, 0x009A0903
AUTO_WHITE, WHITE_KELVIN = 0x0098090C, 0x0098091A
AUTO_FOCUS, FOCUS = 0x009A090C, 0x009A090A
BRIGHTNESS, GAIN = 0x00980900, 0x00980913
MANUAL, AUTOMATIC = 1, 3

SHARED_CONTROLS = {
    AUTO_EXPOSURE: Control("Auto Exposure", 0, 3, 1, AUTOMATIC),
    AUTO_WHITE: Control("White Balance, Automatic", 0, 1, 1, 1),
    BRIGHTNESS: Control("Brightness", 30, 255, 1, 133),
    0x00980901: Control("Contrast", 0, 10, 1, 5),
    0x00980902: Control("Saturation", 0, 200, 1, 83),
    0x00980918: Control("Power Line Frequency", 0, 2, 1, 2),
    0x0098091B: Control("Sharpness", 0, 50, 1, 25),
    0x0098091C: Control("Backlight Compensation", 0, 10, 1, 0),
}


@dataclass(frozen=True)
class Model:
    title: str
    details: dict[str, str | int | float]
    controls: dict[int, Control]
    sizes: tuple[tuple[int, int], ...]
    """Largest first."""
    small_size: tuple[int, int]
    crosstalk: Vector
    """Rows: the blue, green and red pixels. Columns: their response to the red, green and blue share of white light."""
    field: float
    """The share of the scene's width that it sees."""
    aim: tuple[float, float]
    sensitivity: float
    """The share of a pixel's range that a white surface fills in one lux-second."""
    usable_exposures: tuple[int, ...] | None = None
    huffman_tables: bool = True
    needs_mode_change: bool = False
    """After a stream starts, it heeds manual exposure only on a change from automatic."""
    rates: tuple[float, ...] = (30, 20, 15, 10, 7.5)
    raw_pixels_per_s: float = 1280 * 720 * 10
    exposure_us: int = 15600
    """The exposure that gives a natural image at 15 lux."""

    def shrunk(self, speed: float) -> Model:
        fps = min(30 * speed, 120)
        return replace(
            self,
            sizes=(self.small_size,),
            rates=(fps, fps / 2, fps / 4),
            raw_pixels_per_s=np.inf,
            sensitivity=self.sensitivity * 4,
            exposure_us=self.exposure_us // 4,
        )

    def nearest_mode(self, asked: Mode) -> Mode:
        width, height = min(self.sizes, key=lambda size: abs(size[0] - asked.width) + abs(size[1] - asked.height))
        fastest = max(self.raw_pixels_per_s / (width * height), min(self.rates)) if asked.format == "bgr" else np.inf
        fps = min((rate for rate in self.rates if rate <= fastest), key=lambda rate: abs(rate - asked.fps))
        return Mode(width, height, fps, asked.format)


MODELS = {
    "lifecam": Model(
        title="Microsoft LifeCam HD-3000",
        details={"usb_id": "045e:0779"},
        controls=SHARED_CONTROLS
        | {
            EXPOSURE: Control("Exposure Time, Absolute", 5, 20000, 1, 156),
            WHITE_KELVIN: Control("White Balance Temperature", 2800, 10000, 1, 4500),
            0x009A0908: Control("Pan, Absolute", -201600, 201600, 3600, 0),
            0x009A0909: Control("Tilt, Absolute", -201600, 201600, 3600, 0),
            0x009A090D: Control("Zoom, Absolute", 0, 10, 1, 0),
        },
        sizes=((1280, 720), (960, 544), (800, 448), (640, 480)),
        small_size=(320, 180),
        crosstalk=np.array([[0.04, 0.22, 0.74], [0.12, 0.76, 0.12], [0.80, 0.17, 0.03]]),
        field=0.95,
        aim=(0.0, 0.0),
        sensitivity=3.4,
        usable_exposures=(5, 10, 20, 39, 78, 156, 312, 625, 1250, 2500, 5000, 10000, 20000),
        huffman_tables=False,
    ),
    "ausdom": Model(
        title="Ausdom AF640",
        details={},
        controls=SHARED_CONTROLS
        | {
            EXPOSURE: Control("Exposure Time, Absolute", 1, 5000, 1, 156),
            DYNAMIC_FRAMERATE: Control("Exposure, Dynamic Framerate", 0, 1, 1, 1),
            WHITE_KELVIN: Control("White Balance Temperature", 2800, 6500, 1, 4000),
            GAIN: Control("Gain", 0, 100, 1, 0),
            AUTO_FOCUS: Control("Focus, Automatic Continuous", 0, 1, 1, 1),
            FOCUS: Control("Focus, Absolute", 0, 255, 5, 60),
        },
        sizes=((1920, 1080), (1280, 720), (640, 480)),
        small_size=(480, 270),
        crosstalk=np.array([[0.03, 0.17, 0.80], [0.09, 0.82, 0.09], [0.84, 0.12, 0.04]]),
        field=0.91,
        aim=(0.012, -0.006),
        sensitivity=3.1,
        needs_mode_change=True,
    ),
}
