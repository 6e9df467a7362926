"""Pixels: reading a frame, and what can be measured on it without a detector."""
