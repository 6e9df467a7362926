"""Errors that are meant for a person: each message says what happened, to what, and what to do."""

import difflib
from collections.abc import Iterable


class LabdError(Exception):
    """`status` is the HTTP status that carries the error."""

    status = 500


class InvalidError(LabdError, ValueError):
    status = 422


class NotFoundError(LabdError):
    status = 404


class ConflictError(LabdError):
    """The request is well formed, but not possible in the present state."""

    status = 409


class TooLargeError(LabdError):
    status = 413


class TooManyError(LabdError):
    status = 429


class GoneError(LabdError):
    """It was deleted on purpose."""

    status = 410


class UnavailableError(LabdError):
    """Something that the request needs, such as a model's weights, cannot be fetched."""

    status = 424


BY_STATUS = {kind.status: kind for kind in LabdError.__subclasses__()}


def nearest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the closest choice, or else all of them."""
    options = list(choices)
    if close := difflib.get_close_matches(word[:100].lower(), options, n=1):
        return f'did you mean "{close[0]}"?'
    return f"choose from {', '.join(options)}" if options else "there are none to choose from"
