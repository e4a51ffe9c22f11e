"""The one exception and the one warning that users meet."""


class InputError(ValueError):
    """Bad data, a bad setting or a bad file. The message names the cause and the place."""


class LatchWarning(UserWarning):
    """Something about the data or the fit that may change how to read the result."""
