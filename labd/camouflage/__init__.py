"""Photosimulation and camouflage patterns."""
