from unittest.mock import patch

import numpy as np
import pytest
import yaml
import yard

import celloc
from celloc.cli.main import NOTHING_TRUSTED, main
from celloc.formats.poses.tum import write_tum
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, change_between, invert, moved, pose_distance
from celloc.runs.recording import CalibratedRecording

TRUE_MOUNT = moved(T_BODY_FORWARD_CAMERA, np.array([0.2, -0.2, 0.1, 0.1, -0.1, 0.1]))
T_US = yard.times(120)
OFFSET_US = 60_000


@pytest.fixture
def calibrate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yard.write_inputs(tmp_path, T_US, yard.true_pose(T_US))
    t_us = yard.times(600, 20_000)
    write_tum("lidar.tum", celloc.Trajectory(t_us - OFFSET_US, yard.true_pose(t_us) @ invert(TRUE_MOUNT)), "lidar")

    def run(flags="--out mount.yaml", method=None):
        files = "--map map.ply --events events.h5 --camera camera.yaml --poses lidar.tum"
        with patch("celloc.localizer.load_model", return_value=method or yard.Knowing(noise=0.01)):
            return main(["calibrate", *files.split(), *flags.split()])

    return run


def test_a_rough_mount_and_a_second_clock_are_fitted_and_written_for_the_other_commands(calibrate, tmp_path, capsys):
    method = yard.Knowing(noise=0.01)
    assert calibrate("--out mount.yaml --frames 60", method) == 0
    metres, radians = pose_distance(celloc.read_extrinsic("mount.yaml"), TRUE_MOUNT)
    assert metres < 0.01 and np.degrees(radians) < 0.1
    offset_s = yaml.safe_load((tmp_path / "mount.yaml").read_text())["time_offset_s"]
    assert offset_s == pytest.approx(OFFSET_US / 1e6, abs=0.002)
    assert "--extrinsic mount.yaml" in capsys.readouterr().out
    for given, shift_us in ((None, 0), (0.0, -OFFSET_US)):
        read = CalibratedRecording("events.h5", "camera.yaml", "mount.yaml", given).poses("lidar.tum")
        assert read.t_us - celloc.read_poses("mount.tum").t_us == pytest.approx(shift_us, abs=2000)
    poses = celloc.read_poses("mount.tum")
    assert pose_distance(poses.poses, yard.true_pose(poses.t_us))[0].max() < 0.02
    assert len(set(method.windows)) < 90
    assert calibrate("--out mount.yaml --frames 30 --extrinsic mount.yaml") == 0


def test_a_methods_own_lag_is_no_part_of_the_time_offset(calibrate, tmp_path):
    class Late(yard.Knowing):
        apparent_lag_s = 0.01

        def error(self, t_us):
            now, before = yard.true_pose(np.array([t_us, t_us - 10_000]))
            return super().error(t_us) + change_between(now, before)

    assert calibrate("--out mount.yaml --frames 60", Late(noise=0.01)) == 0
    offset_s = yaml.safe_load((tmp_path / "mount.yaml").read_text())["time_offset_s"]
    assert offset_s == pytest.approx(OFFSET_US / 1e6, abs=0.002)


def test_a_mount_beyond_the_stated_error_writes_nothing(calibrate, tmp_path, capsys):
    assert calibrate("--out mount.yaml --init-error 0.05 1") == NOTHING_TRUSTED
    assert "agree on a mount" in capsys.readouterr().err
    assert not list(tmp_path.glob("mount*"))


@pytest.mark.parametrize("out", ["camera.yaml", "lidar.yaml", "init.yaml"])
def test_no_input_and_no_other_result_is_replaced(calibrate, tmp_path, out):
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert calibrate(f"--out {out}") == 2
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
