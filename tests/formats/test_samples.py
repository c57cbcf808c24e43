"""Real files from other tools, in the folder that CELLOC_SAMPLES names, against their known answers."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from celloc import read_camera, read_events, read_poses
from celloc.cli.main import main

pytestmark = pytest.mark.skipif("CELLOC_SAMPLES" not in os.environ, reason="CELLOC_SAMPLES is not set")
SAMPLES = Path(os.environ.get("CELLOC_SAMPLES", ""))


def events(count, on, start, end, **size):
    return {"kind": "events", "count": count, "on": on, "t_start_us": start, "t_end_us": end, **size}


def camera(fx, **more):
    return {"kind": "camera", "fx": pytest.approx(fx, abs=0.005), **more}


# The stamps of the bag's packets are late by up to 4 ms.
FIRST_STAMP, LAST_STAMP = (pytest.approx(stamp, abs=4100, rel=0) for stamp in (1675956550318679, 1675956552394718))
ANSWERS = {
    "events/evt2.raw": events(521_252, 185_861, 913716224, 913812095, width=640, height=480),
    "events/evt3.raw": events(219_596, 115_532, 11718656, 11727457, width=1280, height=720),
    "events/evt3_ros1.bag": events(343_474, 125_183, FIRST_STAMP, LAST_STAMP, width=640, height=480),
    "events/davis346.aedat4": events(6676, 3563, 1589163147368868, 1589163147538809, width=346, height=260),
    "events/ncars.dat": events(2009, 1350, 0, 99952),
    "events/rpg_events.txt": events(50_000, 21_147, 3811, 174156),
    "maps/compressed.pcd": {"kind": "map", "count": 12_575},
    "maps/binary.pcd": {"kind": "map", "count": 69_088},
    "maps/binary.ply": {"kind": "map", "count": 69_792},
    "maps/survey.laz": {"kind": "map", "count": 1065},
    "cameras/dsec_cam_to_cam.yaml": camera(553.47, width=640, height=480, lens="radtan"),
    "cameras/kalibr_equidistant.yaml": camera(226.38, width=346, height=260, lens="equidistant"),
    "cameras/ros_camera_info.yaml": camera(226.38, width=346, height=260, lens="equidistant"),
    "cameras/rpg_calib.txt": camera(335.42, lens="radtan"),
    "poses/dsec_04a.tum": {"kind": "poses", "count": 151},
    "poses/euroc.csv": {"kind": "poses", "count": 400, "t_start_us": 1403715524907143},
    "poses/kitti.txt": {"kind": "poses", "count": 300, "t_start_us": 0},
}


@pytest.mark.parametrize("name", ANSWERS)
def test_inspect_gives_the_right_answer(name, capsys):
    assert main(["inspect", str(SAMPLES / name), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert {key: facts.get(key) for key in ANSWERS[name]} == ANSWERS[name]


def test_eurocs_quaternion_has_w_first():
    rotation = read_poses(SAMPLES / "poses/euroc.csv").poses[0, :3, :3]
    assert np.sqrt(1 + np.trace(rotation)) / 2 == pytest.approx(0.161996, abs=1e-5)


def test_an_rpg_calibration_takes_its_size_from_the_events():
    found = read_camera(SAMPLES / "cameras/rpg_calib.txt", read_events(SAMPLES / "events/rpg_events.txt"))
    assert (found.width, found.height) == (240, 180)
