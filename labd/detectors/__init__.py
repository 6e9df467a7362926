"""Object detectors: each family resizes and filters as its reference does, and all share the runtimes."""
