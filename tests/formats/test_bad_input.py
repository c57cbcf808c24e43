"""Bad files exit with 2 and a message, and no damage at all gives a traceback."""

import os
import re
import warnings

import h5py
import numpy as np
import pytest
from formats import writers
from formats.bag_writers import BagWriter
from formats.writers import CAMERA_TEXTS, EVENT_WRITERS, MAP_WRITERS, POSE_WRITERS

from celloc import InputError, read_camera, read_events, read_extrinsic, read_map, read_poses
from celloc.cli.main import main
from celloc.formats.description import describe

ROUNDS = int(os.environ.get("CELLOC_FUZZ_ROUNDS", 25))
EVENTS = writers.make_events(1200, seconds=0.2)
BAGS = {"evt3.bag": "ros1", "array.bag": "ros1", "libcaer_cmp.db3": "sqlite", "mono.mcap": "mcap"}
NAMES = [*EVENT_WRITERS, *MAP_WRITERS, *CAMERA_TEXTS, *POSE_WRITERS, *BAGS]
# Formats that state no length cannot show a cut that falls between two records.
UNCOUNTED = r".*\.(txt|csv|xyz|tum|ya?ml)"


def clean_file(name, folder):
    path = folder / name
    if name in BAGS:
        written = BagWriter(BAGS[name]).add_events(EVENTS, path.stem).add_camera().write(folder / "bag")
        (written if written.is_file() else written / f"bag{path.suffix}").rename(path)
    elif name in CAMERA_TEXTS:
        path.write_text(CAMERA_TEXTS[name])
    else:
        contents = [
            (EVENT_WRITERS, EVENTS),
            (MAP_WRITERS, writers.make_points(200)),
            (POSE_WRITERS, writers.make_trajectory()),
        ]
        next(table[name](path, content) or True for table, content in contents if name in table)
    return path


def complaint(path, capsys):
    assert main(["inspect", str(path)]) == 2
    output = capsys.readouterr()
    assert path.name in output.err and not output.out
    return output.err


@pytest.mark.parametrize("name", [name for name in NAMES if not re.fullmatch(UNCOUNTED, name)])
def test_a_cut_file_is_refused(name, tmp_path):
    data = (path := clean_file(name, tmp_path)).read_bytes()
    header = data.rfind(b"% end\n") + 6 if name.endswith(".raw") else 0
    path.write_bytes(data[: header + ((len(data) - header) // 2 | 1) + 2 * (name.endswith(".dat"))])
    with pytest.raises(InputError, match=f"{name}: .*(cut short|damaged)"):
        describe(path)


@pytest.mark.parametrize("name", NAMES)
def test_fuzzed_files_are_read_or_refused(name, tmp_path):
    clean, rng = (path := clean_file(name, tmp_path)).read_bytes(), np.random.default_rng(list(name.encode()))
    pieces = [b"", b"\0", b"\xff" * 4, b"\xff\xff\xff\x7f", b"-", b"\n", b" ", b"nan", b"1e999", b"9" * 12, b"[", b": "]
    # HDF5 and LAZ are parsed by their own libraries, so only cuts are tried on them.
    only_cuts = path.suffix in (".h5", ".hdf5", ".laz")
    for _ in range(3 if only_cuts else ROUNDS):
        data = bytearray(clean)
        for _ in range(rng.integers(1, 4)):
            place = int(rng.integers(rng.choice([len(data), min(len(data), 300)]) + 1))
            piece = pieces[rng.integers(len(pieces))] or rng.bytes(2)
            end = len(data) if only_cuts else place + rng.choice([0, len(piece), len(piece), len(piece), len(data)])
            data[place:end] = piece
        path.write_bytes(data)
        try:
            with warnings.catch_warnings(action="error", category=RuntimeWarning):
                assert describe(path)["kind"]
        except InputError as error:
            assert str(error).startswith(str(tmp_path))


PLY = "ply\nformat {} 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\nend_header\n1 2 3\n"
PCD = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {0}\nPOINTS {0}\nDATA {1}\n1 2 3\n4 5 6\n"
POSE = "1 0 0 0 0 0 0 1\n"
BOMB = "".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}' if i else '1'] * 9)}]\n" for i in range(12))
BAD = {
    "empty.h5": ("", "empty"),
    "page.h5": ("<html>Not found</html>", "misnamed"),
    "pointer.pcd": ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "archive.zip": ("PK\3\4\0\0", "Unpack"),
    "old.aedat": ("#!AER-DAT2.0\r\n\0\0", "version 4"),
    "huge.ply": (PLY.format("binary_little_endian", 10**15), "promises 1,000,000,000,000,000 points"),
    "short.ply": (PLY.format("ascii", 5), "promises 5 points and holds 1"),
    "over.ply": (PLY.format("ascii", 10**12), "limit"),
    "huge.pcd": (PCD.format(10**12, "binary"), "promises"),
    "short.pcd": (PCD.format(3, "ascii"), "promises 3 points and holds 2"),
    "packed.pcd": (PCD.format(10**9, "binary_compressed"), "cut short"),
    "holes.xyz": ("nan nan nan\n", "no finite points"),
    "nan.tum": (POSE + "2 0 nan 0 0 0 0 1\n", "Pose 2 of 2 .*NaN"),
    "zero.tum": (POSE + "2 0 0 0 0 0 0 0\n", "Pose 2 of 2 .*zeros"),
    "long.tum": (POSE + "2 0 0 0 0 0 0 5\n", "length is not 1"),
    "cut.tum": (POSE * 2 + "3 0 0 0 0.", "Line 3"),
    "typo.tum": ("0 0 0 O 0 0 0 1\n" + POSE, "Line 1"),
    "gap.csv": ("x,y,z\n1,N/A,3\n4,5,6\n", "Line 2"),
    "thousands.csv": ('x,y,z\n"465,000.5","5,247,000.5",3.5\n', "thousands separators"),
    "polarity.csv": ("t,x,y,p\n1,2,3,7\n", "polarities"),
    "pixels.csv": ("t,x,y,p\n1,2.5,3,1\n", "whole numbers"),
    "fov.yaml": (CAMERA_TEXTS["kalibr.yaml"].replace("radtan", "fov"), "'fov' is unknown.*equidistant"),
    "omni.yaml": (CAMERA_TEXTS["kalibr.yaml"].replace("pinhole", "omni"), "'omni' is not supported"),
    "nan.yaml": (CAMERA_TEXTS["kalibr.yaml"].replace("226.5", ".nan"), "finite"),
    "code.yaml": ("cam0: !!python/object/apply:os.getcwd []\n", "damaged"),
    "aliases.yaml": (BOMB + "cam0: {intrinsics: *a11}\n", "alias|short list"),
    "model.yaml": (BOMB + "cam0: {intrinsics: [1, 1, 1, 1], camera_model: *a11}\n", "alias|model"),
    "histogram.raw": ("% format HISTO3D;height=4;width=4\n\0\0", "histo3d"),
}


@pytest.mark.parametrize("name", BAD)
def test_the_cause_is_named(name, tmp_path, capsys):
    (tmp_path / name).write_text(BAD[name][0])
    assert re.search(BAD[name][1], complaint(tmp_path / name, capsys))


def test_a_panic_in_a_library_is_damage(tmp_path, monkeypatch):
    def panic(*arguments):
        raise type("PanicException", (BaseException,), {})("no chunk table")

    monkeypatch.setattr("laspy.LasReader.read_points", panic)
    with pytest.raises(InputError, match="damaged.*no chunk table"):
        read_map(clean_file("survey.laz", tmp_path))


def test_other_bad_files(tmp_path, capsys):
    assert "No such file" in complaint(tmp_path / "missing.ply", capsys)
    assert "no bags" in complaint(tmp_path, capsys)
    writers.raw(tmp_path / "noise.raw", "EVT3", np.random.default_rng(0).bytes(20_000))
    assert "not valid EVT 3" in complaint(tmp_path / "noise.raw", capsys)
    np.save(tmp_path / "pickle.npy", np.array([{}]))
    assert "pickled" in complaint(tmp_path / "pickle.npy", capsys)
    writers.hdf5(tmp_path / "uneven.h5", t=[1, 2], x=[1], y=[1], p=[1])
    assert "differ in length" in complaint(tmp_path / "uneven.h5", capsys)
    with h5py.File(tmp_path / "hollow.h5", "w") as hollow, h5py.File(tmp_path / "ecf.h5", "w") as filtered:
        for name in "txyp":
            hollow.create_dataset(name, (10**12,), "i8", chunks=(1000,))[:5] = 1
            filtered.create_dataset(name, (10,), "i8", compression=36559, allow_unknown_filter=True)
    assert "not all were written" in complaint(tmp_path / "hollow.h5", capsys)
    assert "filter 36559" in complaint(tmp_path / "ecf.h5", capsys)


@pytest.mark.parametrize(
    "name", ["dsec.h5", "rpg.txt", "ours.ply", "cloud.xyz", "poses.tum", "00.txt", "calib.txt", "ros.yaml"]
)
def test_the_wrong_kind_of_file_is_refused(name, tmp_path):
    readers = {"events": read_events, "map": read_map, "camera": read_camera, "poses": read_poses, "": read_extrinsic}
    del readers[describe(path := clean_file(name, tmp_path))["kind"]]
    for read in readers.values():
        with pytest.raises(InputError, match=f"{name}: It holds .*, not "):
            read(path)
