"""Writing files so that no crash, full disk or second command leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import filelock

from celloc.errors import InputError

_LOCK = ".lock"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path to write; it takes the place of `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, os.fspath(partial)):
            error.filename = os.fspath(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and refuse it to every other command until the block or the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"{folder}: another command is writing here. Wait for it, or give another --out.") from error
    with lock:
        try:
            yield
        finally:
            # While it is still held: filelock retries if the file that it locked has been removed.
            with suppress(OSError):
                (folder / _LOCK).unlink()


class RowFile:
    """A text file that grows by whole rows. Each reaches the system at once, or not at all."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("ab", buffering=0)

    def append(self, rows: str) -> None:
        whole_size = self._file.tell()
        remaining = rows.encode(errors="replace")
        try:
            while remaining:
                remaining = remaining[self._file.write(remaining) :]
        except OSError as error:
            self._file.truncate(whole_size)
            self._file.seek(whole_size)
            error.filename = os.fspath(self.path)
            raise

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def check_replaceable(path: Path, header: str) -> None:
    """Refuse to write over a file, unless it starts as those do that the same command writes."""
    if path.exists():
        with path.open(errors="replace") as file:
            if file.read(len(header)) != header:
                raise InputError(f"{path}: this file would be replaced. Move it, or give another --out.")
