"""IKEA Tradfri bulbs, through the Tradfri gateway (E1526)."""

from labd_drivers.tradfri.light import TradfriLight, TradfriSettings

__all__ = ["TradfriLight", "TradfriSettings"]
