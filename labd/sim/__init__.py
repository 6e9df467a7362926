"""The virtual bench: a hub with its bulb, a lux sensor and two cameras, imitated below the drivers."""
