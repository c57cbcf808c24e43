"""The one error that users are meant to read."""


class InputError(ValueError):
    """Bad input. The message names the file or argument, the cause and the remedy; the command line exits with 2."""
