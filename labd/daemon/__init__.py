"""The queue and its lanes. This process never imports torch."""
