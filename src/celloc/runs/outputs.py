"""A run's folder. Rows reach the disk as they are made, and earlier results stay until new ones are complete."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from celloc.errors import InputError
from celloc.files import RowFile, locked, replacing
from celloc.formats.parts import Address
from celloc.report.results import Frame, Results
from celloc.runs.rows import BODY, FRAMES, POSES, RowFormat
from celloc.runs.settings import CommonSettings

REPORT = "report.html"
RECORD = "run.json"
RESULTS = (POSES, BODY, FRAMES, REPORT, RECORD)


def check_out(settings: CommonSettings) -> Path:
    """The folder for the results, which must not take the place of an input."""
    out = Path(settings.out).expanduser()
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: this is a file. Give a folder for --out.")
    earlier = [out / name for name in RESULTS if (out / name).exists()]
    for flag, given in asdict(settings).items():
        if flag in ("out", "device") or not isinstance(given, str | os.PathLike):
            continue
        path = Address.parse(given).path
        if path.exists() and any(map(path.samefile, earlier)):
            raise InputError(f"{path}: this run would replace its own --{flag}. Give another folder for --out.")
    return out


class Outputs:
    """Use it through `writing`. `record` becomes run.json."""

    def __init__(self, folder: Path, record: dict[str, Any], row_format: RowFormat) -> None:
        self.folder = folder
        self.record = record
        self.rows = 0
        self.complete = False
        """Whether the rows are the final ones of the whole run."""
        self._format = row_format
        self._files: dict[str, RowFile] = {}

    def open(self) -> None:
        self.save_record("unfinished")
        for name, header in self._format.headers().items():
            self._files[name] = RowFile(self.folder / name)
            self._files[name].append(header)

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def add(self, frame: Frame) -> None:
        for name, row in self._format.rows(frame).items():
            self._files[name].append(row)
        self.rows += 1

    def replace_rows(self, results: Results) -> None:
        """The rows that were added stay until all the new files are whole."""
        self.close()
        with ExitStack() as renaming:
            headers = self._format.headers()
            partials = {name: renaming.enter_context(replacing(self.folder / name)) for name in headers}
            with ExitStack() as closing:
                files = {name: closing.enter_context(RowFile(path)) for name, path in partials.items()}
                for name, header in headers.items():
                    files[name].append(header)
                for frame, errors in zip(results.frames, results.errors, strict=True):
                    for name, row in self._format.rows(frame, errors).items():
                        files[name].append(row)
        self.rows = len(results)
        self.complete = results.planned is None

    def save_record(self, state: str) -> None:
        with replacing(self.folder / RECORD) as partial:
            partial.write_text(json.dumps({"state": state, **self.record}, indent=2, default=os.fspath) + "\n")


@contextmanager
def writing(out: Path, record: dict[str, Any], row_format: RowFormat) -> Iterator[Outputs]:
    """Write into `out` or, if it holds results, into a folder inside it whose files replace them at the end."""
    with locked(out):
        folder = _new_folder(out) if any(os.path.lexists(out / name) for name in RESULTS) else out
        outputs = Outputs(folder, record, row_format)
        try:
            outputs.open()
            yield outputs
            outputs.save_record("finished")
        except BaseException as error:
            outputs.close()
            with suppress(OSError):
                _abandon(outputs, out, error)
            raise
        outputs.close()
        if folder != out:
            _move_results(folder, out)


def _new_folder(out: Path) -> Path:
    for number in count(1):
        with suppress(FileExistsError):
            (folder := out / f"unfinished-{number}").mkdir()
            break
    return folder


def _abandon(outputs: Outputs, out: Path, error: BaseException) -> None:
    folder = outputs.folder
    if outputs.rows:
        untouched = f" The results in {out} itself are an earlier run's." if folder != out else ""
        rows = f"All {outputs.rows} rows" if outputs.complete else f"The rows made so far ({outputs.rows})"
        error.add_note(f"{rows} are in {folder}.{untouched}")
        outputs.save_record("interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
        return
    for name in RESULTS:
        (folder / name).unlink(missing_ok=True)
    if folder != out:
        folder.rmdir()


def _move_results(folder: Path, out: Path) -> None:
    """run.json goes first and comes back last, so that it never vouches for a mixture of two runs."""
    for name in reversed(RESULTS):
        (out / name).unlink(missing_ok=True)
    for name in RESULTS:
        if (folder / name).exists():
            (folder / name).replace(out / name)
    with suppress(OSError):
        folder.rmdir()
