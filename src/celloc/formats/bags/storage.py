"""Raw messages by topic and time, from a bag in one file or in a folder of them."""

import os
import re
import shutil
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from celloc.errors import InputError
from celloc.formats.bags.files import FOREVER_NS, BagFile, Message, Ros1File, SqliteFile
from celloc.formats.calibration.documents import load_document
from celloc.formats.containers.zstandard import ZSTD_SIGNATURE, zstd
from celloc.formats.detect import bag_paths
from celloc.formats.parts import decoding, reading

_MAX_OVERLAP_NS = 10**9
_KILLED = "Copy it again or, if the recorder was killed, run '{}' on it."


class Bag:
    """`topics` gives the type of each topic that has messages. Threads may share a bag; get one from `open_bag`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._files: list[BagFile] = []
        opened = ExitStack()
        weakref.finalize(self, opened.close)
        for file_path in _file_paths(path):
            with reading(file_path):
                self._files.append(_open_file(file_path))
            opened.callback(self._files[-1].close)
        self._files.sort(key=lambda file: file.span_ns)
        self.format = self._files[0].format
        self.is_ros1 = isinstance(self._files[0], Ros1File)
        if any(isinstance(file, Ros1File) != self.is_ros1 for file in self._files):
            raise InputError("The folder holds both ROS 1 and ROS 2 bags. Name one of them.")
        self.topics = dict(sorted(item for file in self._files for item in file.topics.items()))

    def topics_of(self, *type_names: str) -> list[str]:
        return [topic for topic, type_name in self.topics.items() if type_name in type_names]

    def span_ns(self, topic: str) -> tuple[int, int]:
        """Times between which all the topic's messages were received."""
        spans = [file.span_ns for file in self._files if topic in file.topics]
        if any(later[0] < earlier[1] - _MAX_OVERLAP_NS for earlier, later in pairwise(spans)):
            raise InputError(f"Several bags in the folder hold {topic} for the same time. Name one of them.")
        return spans[0][0], max(end for _, end in spans)

    def messages(
        self, topic: str, start_ns: int = 0, end_ns: int = FOREVER_NS, most: int | None = None
    ) -> list[Message]:
        with self._lock, decoding("bag"):
            return list(islice(self._messages(topic, start_ns, end_ns), most))

    def stream(self, topic: str) -> Iterator[Message]:
        """All the topic's messages, one at a time."""
        messages = self._messages(topic, *self.span_ns(topic))
        while True:
            with self._lock, decoding("bag"):
                message = next(messages, None)
            if message is None:
                return
            yield message

    def _messages(self, topic: str, start_ns: int, end_ns: int) -> Iterator[Message]:
        for file in self._files:
            if topic in file.topics and file.span_ns[0] < end_ns and start_ns < file.span_ns[1]:
                for received_ns, data in file.messages(topic, start_ns, end_ns):
                    # ROS 2 can compress message by message; a plain message never starts with this signature.
                    is_packed = not self.is_ros1 and data.startswith(ZSTD_SIGNATURE)
                    yield received_ns, zstd.decompress(data) if is_packed else data


_in_use: weakref.WeakValueDictionary[tuple[object, ...], Bag] = weakref.WeakValueDictionary()
_latest: deque[Bag] = deque(maxlen=1)


def open_bag(path: Path) -> Bag:
    """The latest bag stays open, since a run reads several things from one, and opening can mean unpacking it."""
    states = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in _file_paths(path)]
    # A forked process must not share its parent's place in the file.
    key = (os.getpid(), path, *states)
    bag = _in_use.get(key) or _in_use.setdefault(key, Bag(path))
    _latest.append(bag)
    return bag


def release(bag: Bag) -> None:
    """Let it close as soon as nothing else uses it."""
    if bag in _latest:
        _latest.clear()


def _open_file(path: Path) -> BagFile:
    with path.open("rb") as file:
        signature = file.read(len(ZSTD_SIGNATURE))
    if signature == ZSTD_SIGNATURE:
        return _open_packed(path)
    if signature == b"#ROS":
        with decoding("bag", _KILLED.format("rosbag reindex")):
            return Ros1File(path)
    if signature == b"\x89MCA":
        from celloc.formats.bags.mcap_file import McapFile

        with decoding("bag", _KILLED.format("mcap recover")):
            return McapFile(path)
    with decoding("bag"):
        return SqliteFile(path)


def _open_packed(path: Path) -> BagFile:
    """The unpacked copy loses its name as soon as it is open, so that not even a crash leaves it behind."""
    with decoding("bag"), TemporaryDirectory(prefix="celloc-", ignore_cleanup_errors=True) as folder:
        unpacked = Path(folder, "unpacked")
        with zstd.open(path) as source, unpacked.open("wb") as target:
            shutil.copyfileobj(source, target)
        return _open_file(unpacked)


def _file_paths(path: Path) -> list[Path]:
    if path.is_file() and path.suffix.lower() != ".yaml":
        return [path]
    folder = path if path.is_dir() else path.parent
    metadata = folder / "metadata.yaml" if path.is_dir() else path
    paths = bag_paths(folder)
    if metadata.is_file():
        with decoding("bag's metadata.yaml"):
            names = load_document(metadata, any_size=True)["rosbag2_bagfile_information"]["relative_file_paths"]
            listed = [folder / Path(name).name for name in names]
        if missing := [file.name for file in listed if not file.exists()]:
            raise InputError(f"{missing[0]}, a part of this bag, is missing. Copy the whole folder again.")
        paths = listed + _later_pieces(listed, paths)
    if not paths:
        raise InputError("It is a folder with no bags in it, and no tiles of a map. Name a file.")
    return paths


def _later_pieces(listed: list[Path], present: list[Path]) -> list[Path]:
    """A recorder that was killed has not listed its last pieces."""
    numbered = re.compile(r"(.*)_(\d+)\.")
    pieces = {found.groups() for path in listed if (found := numbered.match(path.name))}
    series = {name for name, _ in pieces}
    return [
        path
        for path in present
        if (found := numbered.match(path.name)) and found[1] in series and found.groups() not in pieces
    ]
