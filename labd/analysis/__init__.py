"""Numbers from the tidy tables."""
