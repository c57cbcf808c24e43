"""The one error that users are meant to read."""

import errno


class InputError(ValueError):
    """Bad input. The message names the file or argument, the cause and the remedy; the command line exits with 2."""


def is_disk_full(error: BaseException) -> bool:
    """A quota, or a limit on a file's size, counts too."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
