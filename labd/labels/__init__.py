"""Reads the label files and factor sheets that people bring."""
