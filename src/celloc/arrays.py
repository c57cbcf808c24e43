"""The array type, and the one way in which loops over arrays are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in fast math except the promise that no value is NaN or infinite: users' data holds both.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def compiled(function: Function) -> Function:
    """Compile with numba: cached on disk, free of the GIL, and with no bounds checks."""
    jit = partial(numba.njit, function, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    try:
        return cast(Function, jit(cache=True))
    except RuntimeError:  # Neither the package nor the user's cache folder can be written, as in many containers.
        return cast(Function, jit())
