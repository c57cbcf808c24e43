"""Text as people save it gives the same result as a clean file."""

import re

import numpy as np
import pytest
from formats import writers

import celloc
from celloc.formats.description import describe

TABLES = {
    "rpg.txt": lambda path: writers.EVENT_WRITERS["rpg.txt"](path, writers.make_events(300)),
    "cloud.xyz": lambda path: writers.MAP_WRITERS["cloud.xyz"](path, writers.make_points(50)),
    "poses.tum": lambda path: writers.POSE_WRITERS["poses.tum"](path, writers.make_trajectory()),
    "00.txt": lambda path: writers.kitti(path, writers.make_trajectory()),
    "calib.txt": lambda path: path.write_text(writers.CAMERA_TEXTS["calib.txt"]),
}
DOCUMENTS = {
    "ascii.ply": lambda path: writers.mesh(path, writers.make_points(50), "ascii"),
    "ascii.pcd": lambda path: writers.pcd(path, writers.make_points(50), "ascii"),
    "data.csv": lambda path: writers.euroc(path, writers.make_trajectory(start_us=10**15)),
    "kalibr.yaml": lambda path: path.write_text(writers.CAMERA_TEXTS["kalibr.yaml"]),
    "opencv.yml": lambda path: path.write_text(writers.CAMERA_TEXTS["opencv.yml"]),
}
ANY_TEXT = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "no last line end": str.rstrip,
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "blank last rows": lambda text: text + "\n\n",
}
ANY_TABLE = {
    "CR": lambda text: text.replace("\n", "\r"),
    "commas": lambda text: text.replace(" ", ","),
    "commas and spaces": lambda text: text.replace(" ", ", "),
    "tabs": lambda text: text.replace(" ", "\t"),
    "padding": lambda text: "  " + text.replace(" ", "   "),
    "semicolons and decimal commas": lambda text: text.replace(" ", ";").replace(".", ","),
    "decimal commas": lambda text: text.replace(".", ","),
    "quotes": lambda text: re.sub(r"\S+", r'"\g<0>"', text).replace(" ", ","),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,,\n"),
    "comments": lambda text: "# été: 1,5 2,5\n" + text.replace("\n", " # note\n% more\n// more\n"),
    "keyed comments": lambda text: "# a: 1\nrobot: R2\nday: 3\nsite: lab\nrun: 4\n" + text,
    "title": lambda text: "Run 3 of 2026\n\n" + text,
}


def assert_unchanged(write, change, path):
    write(path)
    clean = describe(path)
    path.write_bytes(change(path.read_text()).encode())
    assert describe(path) == clean


@pytest.mark.parametrize("change", ANY_TEXT | ANY_TABLE)
@pytest.mark.parametrize("name", TABLES)
def test_tables(name, change, tmp_path):
    assert_unchanged(TABLES[name], (ANY_TEXT | ANY_TABLE)[change], tmp_path / name)


@pytest.mark.parametrize("change", ANY_TEXT)
@pytest.mark.parametrize("name", DOCUMENTS)
def test_documents(name, change, tmp_path):
    assert_unchanged(DOCUMENTS[name], ANY_TEXT[change], tmp_path / name)


def test_polarity_of_either_convention(tmp_path):
    assert_unchanged(TABLES["rpg.txt"], lambda text: text.replace(" 0\n", " -1\n"), tmp_path / "events.txt")
    np.savez(tmp_path / "a.npz", t=[1, 2, 3], x=[0] * 3, y=[0] * 3, p=np.array([1, -1, -1]).astype(np.uint8))
    assert describe(tmp_path / "a.npz")["on"] == 1


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "#REF!"])
@pytest.mark.parametrize("row", [0, 2])
def test_a_failed_formula_is_not_a_comment(tmp_path, cell, row):
    lines = [f"{cell if time == row else time},0,0,0,0,0,0,1\n" for time in range(4)]
    (tmp_path / "poses.csv").write_text("".join(lines))
    with pytest.raises(celloc.InputError, match=f"Line {row + 1} "):
        celloc.read_poses(tmp_path / "poses.csv")


def test_a_row_of_units_under_the_header_is_followed(tmp_path):
    (tmp_path / "mount.csv").write_text("qw,qx,qy,qz,x,y,z\n,,,,mm,mm,mm\n1,0,0,0,100,\N{MINUS SIGN}200,0\n", "utf-8")
    assert np.allclose(celloc.read_extrinsic(tmp_path / "mount.csv")[:3], np.c_[np.eye(3), [0.1, -0.2, 0]])
    (tmp_path / "cloud.csv").write_text("z;y;x\ncm;cm;cm\n100;200;300\n")
    assert celloc.read_map(tmp_path / "cloud.csv").points().tolist() == [[3, 2, 1]]


def test_a_name_that_begins_with_a_digit_is_still_a_name(tmp_path):
    (tmp_path / "poses.csv").write_text("time,frame,x,y,z,qx,qy,qz,qw\n1,3d_map,1,2,3,0,0,0,1\n")
    assert celloc.read_poses(tmp_path / "poses.csv").poses[0, :3, 3].tolist() == [1, 2, 3]
