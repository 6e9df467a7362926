"""Tasks that run in another process, and the loop that serves them."""
