"""Calls the function that a task names, on the local worker or on a cluster's."""

import pickle
import pkgutil
import threading
import traceback

from labd.core.errors import LabdError

_importing = threading.Lock()


def outcome_of(task: bytes) -> bytes:
    """From a pickled `module:name` and its arguments, the pickled result or error."""
    try:
        with _importing:
            name, arguments = pickle.loads(task)
            function = pkgutil.resolve_name(name)
        return pickle.dumps(function(*arguments))
    except LabdError as error:
        # As the nearest class that the daemon can unpickle without importing a detector.
        kind = next(each for each in type(error).__mro__ if each.__module__ == LabdError.__module__)
        return pickle.dumps(kind(str(error)))
    except Exception as error:
        traceback.print_exc()
        return pickle.dumps(LabdError(f"the worker failed with {type(error).__name__}: {error}"))
