"""The observer study: its design, its record and its analysis."""
