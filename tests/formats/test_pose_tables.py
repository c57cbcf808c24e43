"""Poses as other tools log them, and the times at which they are not known."""

import numpy as np
import pytest
from formats import writers
from formats.writers import table_bytes
from scipy.spatial.transform import Rotation

from celloc import InputError, Trajectory, read_poses
from celloc.formats.description import describe
from celloc.formats.poses.tum import write_tum
from celloc.geometry.poses import level_camera

TRAJECTORY = writers.make_trajectory(start_us=1_700_000_001_100_000)
T_US, ROWS = TRAJECTORY.t_us, writers.pose_rows(TRAJECTORY)
SECONDS, XYZ, XYZW = ROWS[:, 0], ROWS[:, 1:4], ROWS[:, 4:]
SPLIT = np.c_[T_US // 10**6, T_US % 10**6 * 1000]
TURNS = Rotation.from_quat(XYZW)
DRIFTING_GRAVITY = np.linspace(-9.81, -9.808, len(T_US))


def ros_columns(prefix, dot="."):
    names = [f"position{dot}{axis}" for axis in "xyz"] + [f"orientation{dot}{axis}" for axis in "xyzw"]
    return ",".join(prefix + name for name in names)


TABLES = {
    "Newer College": ("#sec,nsec,x,y,z,qx,qy,qz,qw", [SPLIT, XYZ, XYZW]),
    "split times with no header": ("", [SPLIT, XYZ, XYZW]),
    "rostopic": (
        "%time,field.header.seq,field.header.stamp,field.twist.linear.x," + ros_columns("field.pose.pose."),
        [T_US * 1e3 + 8e7, SECONDS * 0, T_US * 1e3, SECONDS * 0, XYZ, XYZW],
    ),
    "ROS 2 fields": (
        "timestamp,header.stamp.sec,header.stamp.nanosec," + ros_columns("pose."),
        [SECONDS + 0.08, SPLIT, XYZ, XYZW],
    ),
    "PlotJuggler": (
        "__time,/odom/header/stamp," + ros_columns("/odom/pose/", "/"),
        [SECONDS + 0.08, SECONDS, XYZ, XYZW],
    ),
    "q0 first": ("t,x,y,z,q0,q1,q2,q3", [SECONDS, XYZ, np.roll(XYZW, 1, axis=1)]),
    "bare w first": ("# time x y z w x y z", [SECONDS, XYZ, np.roll(XYZW, 1, axis=1)]),
    "millimetres": ("time,x (mm),y (mm),z (mm),qx,qy,qz,qw", [SECONDS, XYZ * 1000, XYZW]),
    "radians": ("time,x,y,z,roll,pitch,yaw", [SECONDS, XYZ, TURNS.as_euler("xyz")]),
    "degrees": ("time,x,y,z,roll [deg],pitch [deg],yaw [deg]", [SECONDS, XYZ, TURNS.as_euler("xyz", degrees=True)]),
    "FAST-LIO": ("", [SECONDS, TURNS.as_rotvec(), XYZ, np.zeros((len(T_US), 17)), np.full(len(T_US), -9.81)]),
    **{
        f"Point-LIO in {unit}": (
            "",
            [SECONDS, TURNS.as_euler("xyz", unit == "degrees"), XYZ, np.zeros((len(T_US), 17)), DRIFTING_GRAVITY],
        )
        for unit in ("radians", "degrees")
    },
}


@pytest.mark.parametrize("name", TABLES)
def test_every_table_gives_the_same_poses(name, tmp_path):
    header, columns = TABLES[name]
    (path := tmp_path / "log.csv").write_bytes(f"{header}\n".encode() + table_bytes(np.column_stack(columns), ","))
    found = read_poses(path)
    assert np.array_equal(found.t_us, T_US) and np.allclose(found.poses, TRAJECTORY.poses)
    assert describe(path)["kind"] == "poses"


def test_rostopics_nanoseconds_may_start_near_zero(tmp_path):
    header = "%time,field.header.stamp,field.header.frame_id," + ros_columns("field.pose.")
    (path := tmp_path / "log.csv").write_text(f"{header}\n1180000000,1100000000,map,1,2,3,0,0,0,1\n")
    assert read_poses(path).t_us.tolist() == [1_100_000]


@pytest.mark.parametrize("spreadsheet", [False, True])
def test_only_the_trusted_rows_of_a_run_are_poses(spreadsheet, tmp_path):
    text = (
        "time,status,reason,tx,ty,tz,qx,qy,qz,qw,sigma_m\n0.1,failed,no events,,,,,,,,\n0.2,ok,,1.5,0,0,0,0,0,1,0.1\n"
        '0.3,ok,,2.5,0,0,0,0,0,1,0.1\n0.4,uncertain,"a rival",9,9,9,0,0,0,1,2\n0.5,ok,,4.5,0,0,0,0,0,1,0.1\n'
        "0.6,coasting,,5,0,0,0,0,0,1,0.3\n"
    )
    (path := tmp_path / "frames.csv").write_text(text.replace(",", ";").replace(".", ",") if spreadsheet else text)
    found = read_poses(path)
    assert found.t_us.tolist() == [200_000, 300_000, 500_000] and found.poses[:, 0, 3].tolist() == [1.5, 2.5, 4.5]
    assert found.covers([250_000, 400_000]).tolist() == [True, False]
    path.write_text(text.replace(",ok,", ",lost,"))
    with pytest.raises(InputError, match="no trusted pose"):
        read_poses(path)


def drive(folder, seconds, x, yaw=0.0):
    positions = np.outer(x, [1, 0, 0])
    write_tum(folder / "a.tum", Trajectory(np.rint(seconds * 1e6).astype(int), level_camera(positions, yaw)))
    return read_poses(folder / "a.tum")


def around_gap(gap_s):
    return np.r_[np.linspace(0, 1, 11), np.linspace(1, 2, 11) + gap_s]


def test_a_long_gap_is_not_covered(tmp_path):
    found = drive(tmp_path, around_gap(60), 10 * around_gap(60))
    assert found.covers([950_000, 10**6, 10**6 + 1, 30 * 10**6, 61 * 10**6]).tolist() == [
        True,
        True,
        False,
        False,
        True,
    ]
    with pytest.raises(InputError, match="gap"):
        found.at(30 * 10**6)
    assert describe(tmp_path / "a.tum")["gaps"] == 1


def test_a_gap_in_a_stop_is_covered(tmp_path):
    assert drive(tmp_path, around_gap(60), around_gap(0)).at(30 * 10**6)[0, 3] == pytest.approx(1)


def test_a_short_gap_is_covered_only_if_the_motion_is_steady(tmp_path):
    seconds = around_gap(1)
    assert drive(tmp_path, seconds, 10 * seconds).covers(1_500_000)
    assert not drive(tmp_path, seconds, 2 * seconds**2).covers(1_500_000)
    assert not drive(tmp_path, seconds, 10 * seconds, yaw=0.5 * (seconds > 1.5)).covers(1_500_000)


def test_keyframes_a_second_apart_have_no_gaps(tmp_path):
    seconds = np.arange(10.0)
    assert drive(tmp_path, seconds, seconds**2).covers(np.arange(0, 9 * 10**6, 300_000)).all()
