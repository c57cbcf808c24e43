"""Calibrations in each tool's layout, and those that must not be guessed at."""

import json

import cv2
import numpy as np
import pytest
import yaml
from formats import writers
from formats.bag_writers import BagWriter
from formats.writers import CAMERA, CAMERA_TEXTS, SIZE, T_LIDAR_CAMERA
from scipy.spatial.transform import Rotation

from celloc import Camera, Events, InputError, read_camera, read_events, read_extrinsic

FISHEYE = Camera(*SIZE, *CAMERA.intrinsics.tolist(), "equidistant", (0.004, -0.002, 0.0004, -0.0007))
FX, FY, CX, CY = VALUES = CAMERA.intrinsics.tolist()
K = CAMERA.matrix.ravel().tolist()
RADTAN, EQUI = list(CAMERA.distortion), list(FISHEYE.distortion)
WIDE = {"image_width": 346, "image_height": 260}
POINTS = np.random.default_rng(0).uniform([-1, -1, 2], [1, 1, 3], (20, 3))


def keyed(names, values, prefix=""):
    return {prefix + name: value for name, value in zip(names.split(), values, strict=True)}


def matrix(values):
    return {"rows": 1, "cols": np.size(values), "data": np.ravel(values).tolist()}


def opencv(distortion, **more):
    return WIDE | {"camera_matrix": matrix(K), "distortion_coefficients": matrix(distortion)} | more


def svo(lens, distortion):
    camera = WIDE | {"type": "pinhole", "intrinsics": matrix(VALUES)}
    return {"camera": camera | {"distortion": {"type": lens, "parameters": matrix(distortion)}}}


def inivation(values=VALUES, distortion=RADTAN, lens="radialTangential"):
    words = {"resolution": SIZE, "focalLength": values[:2], "principalPoint": values[2:]}
    words |= {"distortionCoefficients": distortion, "transformationToC0": np.eye(4).ravel()}
    camera = {key: list(map(str, numbers)) for key, numbers in words.items()} | {"distortionModel": lens}
    return {"version": "2.0", "cameras": {"C0": camera}}


def vikit(model, distortion):
    return keyed("model width height fx fy cx cy d0 d1 d2 d3", [model, *SIZE, *VALUES, *distortion], "cam_")


LAYOUTS = {
    "ROS's fisheye": (FISHEYE, opencv(EQUI, camera_model="fisheye")),
    "ROS with a make of camera": (CAMERA, opencv(RADTAN, camera_model="DAVIS346", distortion_model="plumb_bob")),
    "slight skew": (FISHEYE, opencv(EQUI, distortion_model="equidistant", camera_matrix=matrix([FX, -0.54, *K[2:]]))),
    "Metavision": (CAMERA, {"type": "pinhole", "width": 346, "height": 260, "K": K, "D": [*RADTAN, 0]}),
    "direct_visual_lidar_calibration": (
        FISHEYE,
        {"camera": {"camera_model": "fisheye", "intrinsics": VALUES, "distortion_coeffs": EQUI}},
    ),
    "VINS": (
        CAMERA,
        WIDE
        | {"model_type": "PINHOLE", "fisheye": 1, "T_camera_imu": 1}
        | {
            "projection_parameters": keyed("fx fy cx cy", VALUES),
            "distortion_parameters": keyed("k1 k2 p1 p2", RADTAN),
        },
    ),
    "VINS's fisheye": (
        FISHEYE,
        WIDE
        | {"model_type": "KANNALA_BRANDT", "projection_parameters": keyed("mu mv u0 v0 k2 k3 k4 k5", VALUES + EQUI)},
    ),
    "SVO": (CAMERA, {"cameras": [svo("radial-tangential", RADTAN)]}),
    "SVO's fisheye": (FISHEYE, {"cameras": [svo("equidistant", EQUI)]}),
    "vikit": (CAMERA, vikit("Pinhole", RADTAN)),
    "vikit's fisheye": (FISHEYE, {"cam0": vikit("PinholeEquidistant", EQUI)}),
    "iniVation": (CAMERA, inivation()),
    "ORB-SLAM 2": (CAMERA, keyed("width height fx fy cx cy k1 k2 p1 p2", [*SIZE, *VALUES, *RADTAN], "Camera.")),
    "ORB-SLAM 3": (
        FISHEYE,
        keyed("type width height", ["KannalaBrandt8", *SIZE], "Camera.")
        | keyed("fx fy cx cy k1 k2 k3 k4", VALUES + EQUI, "Camera1."),
    ),
    "Basalt": (
        FISHEYE,
        {
            "value0": {
                "intrinsics": [{"camera_type": "kb4", "intrinsics": keyed("fx fy cx cy k1 k2 k3 k4", VALUES + EQUI)}],
                "resolution": [SIZE],
            }
        },
    ),
    "OKVIS": (
        FISHEYE,
        {
            "cameras": [
                keyed("focal_length principal_point image_dimension", [VALUES[:2], VALUES[2:], SIZE])
                | {"distortion_coefficients": EQUI, "distortion_type": "equidistant"}
            ]
        },
    ),
}


def saved(document, folder):
    (folder / "calibration.json").write_text(json.dumps(document))
    return folder / "calibration.json"


def assert_same(found, expected):
    assert (found.width, found.height, found.lens) == (expected.width, expected.height, expected.lens)
    assert np.allclose(found.project(POINTS), expected.project(POINTS), atol=1e-9)


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_its_camera(name, tmp_path):
    expected, document = LAYOUTS[name]
    size = "#346x260" if name == "direct_visual_lidar_calibration" else ""
    assert_same(read_camera(f"{saved(document, tmp_path)}{size}"), expected)


@pytest.mark.parametrize("expected", [CAMERA, FISHEYE], ids=["radtan", "fisheye"])
def test_the_xml_that_dv_writes(expected, tmp_path):
    storage = cv2.FileStorage(str(path := tmp_path / "calibration.xml"), cv2.FILE_STORAGE_WRITE)
    storage.startWriteStruct("DAVIS346_00000001", cv2.FileNode_MAP)
    storage.write("camera_matrix", expected.matrix)
    storage.write("distortion_coefficients", np.array(expected.distortion))
    for key, value in WIDE.items():
        storage.write(key, value)
    storage.endWriteStruct()
    storage.write("use_fisheye_model", int(expected is FISHEYE))
    storage.write("type", "camera")
    storage.release()
    assert_same(read_camera(path), expected)


def test_four_coefficients_need_their_lens_named(tmp_path):
    (row := tmp_path / "calib.txt").write_text(" ".join(map(str, VALUES + EQUI)))
    for path in (saved(opencv(EQUI), tmp_path), row):
        with pytest.raises(InputError, match="#fisheye.*#radtan"):
            read_camera(f"{path}#346x260")
        assert_same(read_camera(f"{path}#fisheye,346x260"), FISHEYE)
        assert read_camera(f"{path}#radtan,346x260").lens == "radtan"


REFUSED = {
    "both equidistant and radtan": opencv(EQUI, camera_model="fisheye", distortion_model="plumb_bob"),
    "skew of 20": opencv([*RADTAN, 0], camera_matrix=matrix([FX, 20, *K[2:]])),
    "'PinholeAtan' is not supported": vikit("PinholeAtan", RADTAN),
    "'MEI' is not supported": {"model_type": "MEI", "projection_parameters": keyed("gamma1 gamma2 u0 v0", VALUES)},
    "never calibrated": inivation([346, 346, 173, 130], [], "none"),
    "in pixels": vikit("Pinhole", RADTAN) | keyed("fx fy cx cy", [0.5, 0.8, 0.5, 0.5], "cam_"),
    "has intrinsics but no": {"intrinsics": VALUES, "lens_distortion": RADTAN},
    "no distortion_coefficients": keyed("fx fy cx cy", VALUES),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_the_cause_is_named(cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_camera(saved(REFUSED[cause], tmp_path))


def test_a_drivers_placeholder_is_not_a_calibration(tmp_path):
    placeholder = Camera(*SIZE, 346, 346, 173, 130, "radtan", (0,) * 5)
    with pytest.raises(InputError, match="never calibrated"):
        read_camera(BagWriter("mcap").add_camera(camera=placeholder).write(tmp_path / "bag"))


def test_a_region_of_interest_and_binning_are_applied(tmp_path):
    bag = BagWriter("ros1").add_camera()
    info = bag.messages[0][2]
    info.roi, info.binning_x, info.binning_y = bag.new("sensor_msgs/RegionOfInterest", 20, 10, 200, 300, False), 2, 2
    found = read_camera(bag.write(tmp_path / "a.bag"))
    assert (found.width, found.height) == (150, 100)
    assert np.allclose(found.project(POINTS), (CAMERA.project(POINTS) - [20, 10] - 0.5) / 2)


@pytest.mark.parametrize(
    ("size", "centre"), [((320, 240), (165, 124)), ((346, 260), (165, 124)), ((240, 180), (132.2, 110.7))]
)
def test_the_events_show_the_sensors_size(size, centre, tmp_path):
    (path := tmp_path / "calib.txt").write_text("200 200 {} {} -0.3 0.1 0 0 0".format(*centre))
    # Nothing moves near the edges in the first second.
    x, y = np.random.default_rng(0).integers(0, np.subtract(size, 2), (3000, 2)).T // np.repeat([2, 1, 1], 1000)
    writers.EVENT_WRITERS["plain.h5"](tmp_path / "a.h5", Events(1000 * np.arange(3000), x, y, x % 2))
    camera = read_camera(path, read_events(tmp_path / "a.h5"))
    assert (camera.width, camera.height) == size


def test_a_size_that_the_events_leave_open_is_asked_for(tmp_path):
    (path := tmp_path / "calib.txt").write_text("200 200 165 124 -0.3 0.1 0 0 0")
    writers.EVENT_WRITERS["plain.h5"](tmp_path / "a.h5", Events([1, 2], [10, 200], [10, 150], [0, 1]))
    with pytest.raises(InputError, match="calib.txt#"):
        read_camera(path, read_events(tmp_path / "a.h5"))


T, INVERSE = T_LIDAR_CAMERA, np.linalg.inv(T_LIDAR_CAMERA)
SEVEN = [*T[:3, 3], *Rotation.from_matrix(T[:3, :3]).as_quat()]
EXTRINSICS = {
    "both directions": {"T_body_cam": T.ravel().tolist(), "T_cam_body": INVERSE.ravel().tolist()},
    "direct_visual_lidar_calibration": {"results": {"T_lidar_camera": SEVEN, "init_T_lidar_camera": [0] * 6 + [1]}},
    "SVO": {"cameras": [svo("none", []) | {"T_B_C": matrix(T)}]},
    "ESVO2": opencv(RADTAN, T_b_c=matrix(T[:3]), T_right_left=matrix(INVERSE[:3])),
    "EuRoC": {"T_BS": matrix(T), "intrinsics": VALUES},
    "VINS-Fusion": {"body_T_cam0": matrix(T), "T_camera_imu": 1},
    "VINS-Mono": {"extrinsicRotation": matrix(T[:3, :3]), "extrinsicTranslation": matrix(T[:3, 3])},
    "FAST-LIVO": {"extrin_calib": {"Rcl": INVERSE[:3, :3].ravel().tolist(), "Pcl": INVERSE[:3, 3].tolist()}},
    "ORB-SLAM 3": {"IMU.T_b_c1": matrix(T)},
    "Basalt": {"value0": {"intrinsics": [{}], "T_imu_cam": [keyed("px py pz qx qy qz qw", SEVEN)]}},
    "easy_handeye": {"parameters": {}, "transformation": keyed("x y z qx qy qz qw", SEVEN)},
}


@pytest.mark.parametrize("name", EXTRINSICS)
def test_every_layout_gives_its_extrinsic(name, tmp_path):
    assert np.allclose(read_extrinsic(saved(EXTRINSICS[name], tmp_path)), T)


def test_an_extrinsic_that_contradicts_its_inverse_is_refused(tmp_path):
    with pytest.raises(InputError, match="do not agree"):
        read_extrinsic(saved({"T_body_cam": T.tolist(), "T_cam_body": T.tolist()}, tmp_path))


def test_the_right_camera_is_mounted_through_the_chain(tmp_path):
    entry, T_right_left = yaml.safe_load(CAMERA_TEXTS["kalibr.yaml"])["cam0"], writers.make_trajectory().poses[0]
    right = entry | {"rostopic": "/right/image", "T_cn_cnm1": T_right_left.tolist()}
    path = saved(
        {"T_cam0_lidar": INVERSE.tolist(), "cam0": entry | {"rostopic": "/left/image"}, "cam1": right}, tmp_path
    )
    writers.EVENT_WRITERS["plain.h5"](tmp_path / "right.h5", writers.make_events(10))
    assert np.allclose(read_extrinsic(path), T)
    assert np.allclose(read_extrinsic(path, read_events(tmp_path / "right.h5")), T @ np.linalg.inv(T_right_left))


@pytest.mark.parametrize("header", ["tx,ty,tz,qw,qx,qy,qz", "qw,qx,qy,qz,x,y,z", "x,y,z,yaw,pitch,roll"])
def test_an_extrinsics_header_is_followed(header, tmp_path):
    values = keyed("x y z qx qy qz qw", SEVEN) | keyed("x y z", SEVEN[:3], "t")
    values |= keyed("roll pitch yaw", Rotation.from_matrix(T[:3, :3]).as_euler("xyz"))
    (path := tmp_path / "mount.csv").write_text(f"{header}\n" + ",".join(str(values[key]) for key in header.split(",")))
    assert np.allclose(read_extrinsic(path), T)
