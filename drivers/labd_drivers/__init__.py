"""Drivers for lights, lux sensors and cameras. They work without the rest of labd."""
