"""Figures from the tidy tables."""
