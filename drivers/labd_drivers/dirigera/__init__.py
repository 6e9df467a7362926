"""IKEA bulbs, through the DIRIGERA hub."""

from labd_drivers.dirigera.light import DirigeraLight, DirigeraSettings

__all__ = ["DirigeraLight", "DirigeraSettings"]
