"""The `celloc` command: chooses a subcommand, and turns what goes wrong into a message and an exit status."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from celloc.cli.process import collect_garbage_seldom, keep_freed_memory, keep_numpy_on_one_thread
from celloc.errors import InputError, is_disk_full
from celloc.extras import require

BAD_INPUT = 2
NOTHING_TRUSTED = 3
INTERRUPTED = 130
PIPE_CLOSED = 141

# Each is a module of this package with a function `run`. Only the chosen one is imported.
COMMANDS = {
    "demo": "Track a camera in a simulated scene, and show the result.",
    "localize": "Refine each rough pose of a recording in a map.",
    "track": "Follow a moving camera from one rough pose.",
    "ros": "Follow it live, as a ROS 2 node.",
    "inspect": "Say what a file holds.",
    "simulate": "Write a simulated recording, with its map and true poses.",
    "map": "Build a map from the LiDAR scans in a bag or a folder.",
    "calibrate": "Fit the camera's mount and time offset to a drive.",
    "train": "Train a model.",
    "evaluate": "Score a model against true poses.",
    "study": "Make the paper's tables and figures.",
    "import-model": "Convert a published checkpoint, or one of celloc 0.1.",
    "bench": "Time the stages of a query on this machine.",
}
_NEED_TRAIN_EXTRA = ("train", "evaluate", "study", "import-model")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and give its exit status."""
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt as interrupt:
        print("\ncelloc: interrupted.", *getattr(interrupt, "__notes__", []), file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain about the closed pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (InputError, OSError) as error:
        print(f"celloc: {_message(error)}", *getattr(error, "__notes__", []), file=sys.stderr)
        return BAD_INPUT


def _dispatch(argv: list[str]) -> int:
    command = _parser().parse_args(argv[:1] or ["--help"]).command
    import tyro

    keep_numpy_on_one_thread()
    keep_freed_memory()
    collect_garbage_seldom()
    if command in _NEED_TRAIN_EXTRA:
        require("train", f"`celloc {command}`")
    module = import_module(f"celloc.cli.{command.replace('-', '_')}")
    arguments = argv[1:]
    if command == "ros" and "--ros-args" in arguments:
        arguments.insert(arguments.index("--ros-args"), "--")
    return tyro.cli(module.run, args=arguments, prog=f"celloc {command}") or 0


def _parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<14}{summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="celloc",
        usage="celloc COMMAND [FLAGS]",
        description=f"Find an event camera's 6-DoF pose in a LiDAR map.\n\ncommands:\n{listing}",
        epilog="Start with `celloc demo`. `celloc COMMAND --help` gives a command's flags and an example.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    return parser


class _PrintVersion(argparse.Action):
    """Looks the version up only when asked: importlib.metadata is slow to import."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"celloc {version('celloc')}")
        parser.exit()


def _message(error: InputError | OSError) -> str:
    if isinstance(error, InputError):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    if is_disk_full(error):
        return f"{place}there is no room for it ({error.strerror}). Free some space, or use another disk."
    return f"{place}{error.strerror or error}. Check the path and its permissions."
