"""The array type, and the one way in which loops over arrays are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in fast math except the promise that no value is NaN or infinite: users' data holds both.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Numba's own first imports its whole compiler and SciPy: 0.2 s, of which cached code needs only this."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)


def compiled(function: Function) -> Function:
    """Compile with numba: cached on disk, free of the GIL, and with no bounds checks."""
    dispatcher: Any = numba.njit(function, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    # In many containers, neither the package nor the user's cache folder can be written.
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)
