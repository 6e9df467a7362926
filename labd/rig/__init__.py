"""Drives the bench, and confirms light by light."""
