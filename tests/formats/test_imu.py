"""The same IMU samples read back from every format."""

import struct

import numpy as np
import pytest
import yaml
from formats import writers
from formats.bag_writers import EPOCH_US, BagWriter, shifted
from formats.writers import CAMERA_TEXTS, START_US, T_LIDAR_CAMERA, make_events, table_bytes

from celloc import Imu, InputError, read_events, read_imu
from celloc.formats.description import describe

RNG = np.random.default_rng(0)
COUNT = 500
IMU = Imu(
    EPOCH_US + START_US + 5000 * np.arange(COUNT),
    RNG.normal(0, 0.3, (COUNT, 3)),
    RNG.normal([0, -9.8, 0], 1, (COUNT, 3)),
)
SECONDS = IMU.t_us / 1e6
T_IMU_CAMERA = T_LIDAR_CAMERA
EVENTS = make_events(4000, seconds=2.5)


def assert_same(found, t_us=IMU.t_us, tolerance_us=0):
    assert np.abs(found.t_us - t_us).max() <= tolerance_us
    assert np.allclose(found.gyro, IMU.gyro, atol=1e-5) and np.allclose(found.accel, IMU.accel, atol=1e-5)


def table(header, *columns, delimiter=","):
    return lambda path: path.write_bytes(f"{header}\n".encode() + table_bytes(np.column_stack(columns), delimiter))


def aedat4(path):
    xml = b'<dv><node name="outInfo"><node name="2"><attr key="typeIdentifier">IMUS</attr></node></node></dv>'
    header = struct.pack("<I4s2x5HiiqII", 20, b"IOHE", 10, 20, 4, 8, 16, 10, 0, -1, 4, len(xml)) + xml + b"\0"
    body = b""
    for part in np.split(np.arange(COUNT), 10):
        slots = struct.pack("<10H", 20, 40, 4, 12, 16, 20, 24, 28, 32, 36)
        rows = [(IMU.t_us[i], 21.0, *IMU.accel[i] / 9.81, *np.degrees(IMU.gyro[i])) for i in part]
        tables = b"".join(slots + struct.pack("<iq7f", 20, *row) for row in rows)
        pointers = b"".join(struct.pack("<I", 4 * (len(part) - i) + 60 * i + 20) for i in range(len(part)))
        content = struct.pack("<I4s2xHHHiII", 16, b"IMUS", 6, 8, 4, 6, 4, len(part)) + pointers + tables
        body += struct.pack("<iiI", 2, len(content) + 4, len(content)) + content
    path.write_bytes(b"#!AER-DAT4.0\r\n" + struct.pack("<I", len(header)) + header + body)


def m3ed(path):
    lost = np.full((1, 3), np.nan)
    samples = {"ts": np.r_[IMU.t_us, -(1 << 63)], "omega": np.r_[IMU.gyro, lost], "accel": np.r_[IMU.accel, lost]}
    writers.hdf5(path, **{f"ovc__imu__{name}": values for name, values in samples.items()})
    writers.hdf5(path, ouster__imu__ts=[1], ouster__imu__omega=lost, ouster__imu__accel=lost)
    writers.hdf5(path, ovc__imu__calib__T_to_prophesee_left=np.linalg.inv(T_IMU_CAMERA))


def axes(*names):
    return ",".join(name.format(axis) for name in names for axis in "xyz")


WRITERS = {
    "euroc.csv": table(
        "#timestamp [ns]," + axes("w_RS_S_{} [rad s^-1]", "a_RS_S_{} [m s^-2]"), IMU.t_us * 1e3, IMU.gyro, IMU.accel
    ),
    "bare_euroc.csv": table("", IMU.t_us * 1e3, IMU.gyro, IMU.accel),
    "imu.txt": table("", SECONDS, IMU.accel, IMU.gyro, delimiter=" "),
    "tum_vie.txt": table(
        "# timestamp(us) gx(rad/s) gy(rad/s) gz(rad/s) ax(m/s^2) ay(m/s^2) az(m/s^2) temperature(C)",
        IMU.t_us,
        IMU.gyro,
        IMU.accel,
        np.full(COUNT, 30),
        delimiter=" ",
    ),
    "fpv.txt": table(
        "# id,timestamp," + axes("ang_vel_{}", "lin_acc_{}"), np.arange(COUNT), SECONDS, IMU.gyro, IMU.accel
    ),
    "logger.csv": table(
        "Time (ms)," + axes("Accel {} (g)", "Gyro {} (deg/s)"), IMU.t_us / 1e3, IMU.accel / 9.81, np.degrees(IMU.gyro)
    ),
    "rostopic.csv": table(
        "%time,field.header.stamp,field.orientation.w,"
        + axes("field.angular_velocity.{}", "field.linear_acceleration.{}"),
        IMU.t_us * 1e3 + 8e7,
        IMU.t_us * 1e3,
        np.ones(COUNT),
        IMU.gyro,
        IMU.accel,
    ),
    "camera.aedat4": aedat4,
    "flight_data.h5": m3ed,
    "mvsec.hdf5": lambda path: writers.hdf5(
        path, davis__left__imu=np.c_[IMU.accel, IMU.gyro], davis__left__imu_ts=SECONDS
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_samples(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert_same(read_imu(tmp_path / name))
    assert describe(tmp_path / name)["kind"] == "imu"


def test_m3ed_holds_its_extrinsic(tmp_path):
    m3ed(path := tmp_path / "flight_data.h5")
    assert np.allclose(read_imu(path).T_imu_camera, T_IMU_CAMERA)
    T_left_right = writers.make_trajectory().poses[0]
    writers.m3ed(path, EVENTS, side="right")
    writers.hdf5(path, prophesee__right__calib__T_to_prophesee_left=T_left_right)
    assert np.allclose(read_imu(path, read_events(path)).T_imu_camera, T_IMU_CAMERA @ T_left_right)


@pytest.mark.parametrize("flag", ["camera", "extrinsic"])
def test_a_kalibr_chain_gives_the_extrinsic_and_the_time_shift(flag, tmp_path):
    WRITERS["imu.txt"](path := tmp_path / "imu.txt")
    (chain := tmp_path / "chain.yaml").write_text(CAMERA_TEXTS["kalibr.yaml"])
    assert read_imu(path, camera=chain).T_imu_camera is None
    document = yaml.safe_load(chain.read_text())
    document["cam0"] |= {"T_cam_imu": np.linalg.inv(T_IMU_CAMERA).tolist(), "timeshift_cam_imu": 0.004}
    chain.write_text(yaml.dump(document))
    found = read_imu(path, **{flag: chain})
    assert_same(found, IMU.t_us - 4000)
    assert np.allclose(found.T_imu_camera, T_IMU_CAMERA)


@pytest.mark.parametrize("storage", ["ros1", "sqlite", "mcap"])
def test_a_bags_imu_comes_with_its_mount(storage, tmp_path):
    bag = (
        BagWriter(storage).add_events(EVENTS[:300], "evt3").add_imu(IMU, "/cam/imu").add_imu(IMU, "/lidar/imu", "lidar")
    )
    path = bag.add_link("imu", "camera", T_IMU_CAMERA).write(tmp_path / "a.bag")
    with pytest.raises(InputError, match="/cam/imu, /lidar/imu"):
        read_imu(path)
    found = read_imu(path, read_events(path))
    assert_same(found)
    assert np.allclose(found.T_imu_camera, T_IMU_CAMERA)
    assert read_imu(f"{path}#lidar").T_imu_camera is None


@pytest.mark.parametrize("encoding", ["array", "libcaer_cmp"])
def test_a_cameras_own_imu_follows_its_events_to_the_ros_clock(encoding, tmp_path):
    on_sensor_clock = Imu(IMU.t_us - EPOCH_US, IMU.gyro, IMU.accel)
    bag = BagWriter("ros1").add_events(EVENTS, encoding).add_imu(on_sensor_clock, "/cam/imu", late_us=EPOCH_US + 900)
    path = bag.write(tmp_path / "a.bag")
    assert read_events(path).span_us[0] == shifted(EVENTS).t_us[0]
    assert_same(read_imu(path))


def test_columns_that_cannot_be_told_apart_and_degrees_are_refused(tmp_path):
    table("", SECONDS, IMU.gyro, IMU.gyro)(path := tmp_path / "imu.csv")
    with pytest.raises(InputError, match="which columns"):
        read_imu(path)
    table("t," + axes("g{}", "a{}"), SECONDS, np.degrees(3 * IMU.gyro), IMU.accel)(path)
    with pytest.raises(InputError, match="degrees"):
        read_imu(path)
