"""Lux sensors on a serial port."""
