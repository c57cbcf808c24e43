"""The folder that a run trains into."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from celloc.errors import InputError
from celloc.files import locked
from celloc.methods.checkpoint import BEST

STATE = "state.safetensors"
LAST = "last.safetensors"
TRUST = "trust.json"


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """Keep a run from overwriting models that are not its own, and a second command from joining it."""
    if not (out / STATE).exists() and any((out / name).exists() for name in (LAST, BEST)):
        raise InputError(f"{out}: holds a model but no {STATE} to resume from. Give another --out.")
    with locked(out):
        yield
