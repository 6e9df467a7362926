"""USB webcams on Linux."""
