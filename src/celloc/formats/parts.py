"""What a file holds, and how a user names one part of it."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import gettempdir
from typing import Any, Literal

from celloc.errors import InputError, is_disk_full

Kind = Literal["events", "map", "scans", "poses", "camera", "imu", "extrinsic", "model", "unread"]
FileName = str | os.PathLike[str]
MICROSECONDS_IN = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
COPY_AGAIN = "Copy or export it again."
FRAME_CAMERA = "frame camera"
KITTI_POSES = "KITTI poses"
_LENSES = ("radtan", "fisheye", "equidistant")
_MAX_LISTED = 20


@dataclass(frozen=True)
class Address:
    """A file, and what follows `#` in its name: the name of a part, a time unit, a sensor size or a lens."""

    path: Path
    name: str = ""
    unit: str | None = None
    size: tuple[int, int] | None = None
    lens: str | None = None

    @classmethod
    def parse(cls, given: FileName) -> "Address":
        whole = Path(given).expanduser()
        file, mark, options = os.fspath(given).rpartition("#")
        if not mark or whole.exists() or not Path(file).expanduser().exists():
            return cls(whole)
        address = cls(Path(file).expanduser())
        names = []
        for option in options.split(","):
            if option in MICROSECONDS_IN:
                address = replace(address, unit=option)
            elif option in _LENSES:
                address = replace(address, lens=option)
            elif sides := re.fullmatch(r"(\d+)x(\d+)", option):
                address = replace(address, size=(int(sides[1]), int(sides[2])))
            else:
                names.append(option)
        return replace(address, name=",".join(names))


@dataclass(frozen=True)
class Part:
    """One thing in a file.

    `load` gives an EventRecording, chunks of points, Scans, a Trajectory, Intrinsics or a 4x4 pose. For an IMU it gives
    an Imu, and may be given the events, so as to relate the samples to that camera.
    """

    kind: Kind
    format: str
    load: Callable[..., Any]
    name: str = ""
    label: str = ""
    """Further words that say which sensor it belongs to."""
    usual: bool = False
    """Whether the format's convention puts it first."""
    frame: Callable[[], str] = str
    """Gives the name of the frame that poses are of, or of an extrinsic's body, where the file has one."""
    time_offset_us: int = 0
    """Of an extrinsic: how far its body's clock is ahead of the camera's."""
    records: Callable[[], Any] | None = None
    """Of a cloud whose fields have names: all of them, as runs of `Records`."""


class FileError(InputError):
    """An InputError that already names its file."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except FileError:
        raise
    except InputError as error:
        raise FileError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error
    except OSError as error:
        if error.errno is None:
            raise FileError(f"{path}: The file is damaged or cut short ({error}). {COPY_AGAIN}") from error
        raise FileError(f"{path}: {error.strerror}. Check the path and its permissions.") from error


@contextmanager
def decoding(format: str, remedy: str = COPY_AGAIN) -> Iterator[None]:
    """Around another library's parser, which may raise anything at all on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except BaseException as error:
        # A library written in Rust raises its panics as something that is no Exception, and that cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        if is_disk_full(error):
            raise InputError(
                f"There is no room to unpack it in {gettempdir()}. Free some space, or set TMPDIR to another disk."
            ) from error
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"This {format} file is damaged or cut short ({cause}). {remedy}") from error


def cut_short(promised: int, found: int, things: str) -> InputError:
    return InputError(f"The file is cut short: it promises {promised:,} {things} and holds {found:,}. {COPY_AGAIN}")


def named(parts: Sequence[Part], name: str) -> list[Part]:
    """The parts of this name or, failing that, those whose name has it between slashes.

    With no name, or a file of KITTI poses, where the name is that of its times, this is all of them.
    """
    if not name or parts[0].format == KITTI_POSES:
        return list(parts)
    wanted = name.strip("/")
    found = [part for part in parts if part.name.strip("/") == wanted]
    found = found or [part for part in parts if f"/{wanted}/" in f"/{part.name}/"]
    if not found:
        options = _listed(parts)
        raise InputError(f"Nothing here is named {name!r}. " + (f"Choose from: {options}." if options else "Omit it."))
    return found


def only(parts: Sequence[Part], path: Path) -> Part:
    if len(parts) > 1:
        raise InputError(
            f"There are {len(parts)} choices of {parts[0].kind}: {_listed(parts)}. "
            f"Name one after the file, as in '{path.name}#{parts[0].name}'."
        )
    return parts[0]


def _listed(parts: Sequence[Part]) -> str:
    names = list(dict.fromkeys(part.name for part in parts if part.name))
    listed = ", ".join(names[:_MAX_LISTED])
    return f"{listed}, ..." if len(names) > _MAX_LISTED else listed
