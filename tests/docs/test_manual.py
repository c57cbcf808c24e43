"""The manual's examples run as they are written, with the shipped model."""

import functools
import re
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from docs.pages import ROOT, blocks, commands

import celloc
from celloc.cli.main import main
from celloc.formats import detect
from celloc.formats.poses.tum import write_tum
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, invert

PAGES = [path.relative_to(ROOT).as_posix() for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]
RUN_PAGES = ["README.md", *(f"docs/{name}.md" for name in ("your-data", "conventions", "api", "architecture"))]


@pytest.fixture
def users_folder(recording_files, tmp_path, monkeypatch):
    """The files that the manual names, with only the recording's last three guesses."""
    monkeypatch.chdir(tmp_path)
    for name in ("map.ply", "events.h5", "camera.yaml", "truth.tum"):
        Path(name).symlink_to(recording_files / name)
    guesses = celloc.read_poses(recording_files / "init.tum")
    t_us, poses = guesses.t_us[-3:], guesses.poses[-3:]
    write_tum(Path("init.tum"), celloc.Trajectory(t_us, poses))
    write_tum(Path("lidar.tum"), celloc.Trajectory(t_us, poses @ invert(T_BODY_FORWARD_CAMERA)), "body")


@pytest.mark.parametrize("page", RUN_PAGES)
def test_the_examples_run(page, users_folder):
    runs = [command for command in commands(page) if command[0] in ("localize", "track", "inspect")]
    assert runs or blocks(page, "python")
    for command in runs:
        assert main(command) == 0, command
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
        # The method of architecture.md is a toy that trusts nothing, which that page asserts itself.
        if "estimate" in names and page != "docs/architecture.md":
            assert names["estimate"].trusted, block
        assert "outcome" not in names or names["outcome"].any_trusted, block


@pytest.mark.parametrize("command", [command for page in PAGES for command in commands(page)], ids=" ".join)
def test_every_command_has_real_flags(command, monkeypatch):
    module = import_module(f"celloc.cli.{command[0].replace('-', '_')}")
    monkeypatch.setattr(module, "run", functools.wraps(module.run)(lambda *_, **__: 0))
    assert main(command) == 0


def test_the_example_format_is_read(tmp_path, monkeypatch):
    module = ModuleType("celloc.formats.triples")
    exec(blocks("docs/architecture.md", "python")[0], vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setitem(detect._SIGNATURES, "triples", rb"TRIPLES\n")
    (tmp_path / "map").write_bytes(b"TRIPLES\n" + np.array([1, 2, 3], "<f8").tobytes())
    assert celloc.read_map(tmp_path / "map").points().tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text("utf-8")):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
