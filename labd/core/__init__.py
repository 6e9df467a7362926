"""Plans, settings, records and errors: the vocabulary of every other package."""
