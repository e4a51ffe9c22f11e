"""The one exception and the one warning that users meet."""

import os
import sys
import warnings

_PACKAGE = os.path.dirname(__file__) + os.sep


class InputError(ValueError):
    """Bad data, a bad setting or a bad file. The message names the cause and the place."""


class LatchWarning(UserWarning):
    """Something about the data or the fit that may change how to read the result."""


def warn(message: str) -> None:
    """A LatchWarning that points at the caller's line, however deep in the package it arises."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, LatchWarning, stacklevel=level)
