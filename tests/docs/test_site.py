"""The page that goes from one bag to a trusted trajectory, with shorter drives, a smaller camera and less tuning."""

import numpy as np
from docs.pages import commands

import celloc
from celloc.cli.main import main
from celloc.formats.calibration.kalibr import write_camera
from celloc.geometry.poses import pose_distance
from celloc.simulator.recording import DEFAULT_CAMERA

# By each command's --out. A flag that is given again overrides the page's.
SMALLER = {
    "first": "--seconds 3 --camera small.yaml",
    "second": "--seconds 1.5 --camera small.yaml",
    "tuned": "--steps 2 --batch-size 2 --held-out 2 --validations 1 --trust-frames 4 --simulated-share 0",
}


def test_one_bag_gives_a_trusted_trajectory_on_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_camera("small.yaml", DEFAULT_CAMERA.resized(320, 240))
    for command in commands("docs/site.md"):
        smaller = SMALLER.get(command[-1], "") if "--out" in command else ""
        assert main([*command, *smaller.split()]) == 0, command

    lidar = celloc.read_poses("map.tum")
    true_lidar = celloc.read_poses("first#map:lidar").at(lidar.t_us)
    way = pose_distance(true_lidar[:-1], true_lidar[1:])[0].sum()
    assert pose_distance(lidar.poses, true_lidar)[0].max() < 0.005 * way

    metres, radians = pose_distance(celloc.read_extrinsic("mount.yaml"), celloc.read_extrinsic("first/true_mount.yaml"))
    assert metres < 0.04 and np.degrees(radians) < 0.5

    trusted = celloc.read_poses("run/poses.tum")
    truth = celloc.read_poses("second/truth.tum")
    scored = truth.covers(trusted.t_us)
    metres, radians = pose_distance(trusted.poses[scored], truth.at(trusted.t_us[scored]))
    assert scored.sum() >= 10
    assert metres.max() < 0.1 and np.degrees(radians.max()) < 1
