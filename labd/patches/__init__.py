"""Training, printing and analysing adversarial patches."""
