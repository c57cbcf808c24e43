"""The same points read back from every format."""

import struct

import laspy
import numpy as np
import pytest
from formats.writers import MAP_WRITERS, make_points, pcd, table_bytes
from laspy.vlrs.known import WktCoordinateSystemVlr
from laspy.vlrs.vlrlist import VLRList
from pyproj import CRS
from scipy.spatial.transform import Rotation

from celloc import InputError, read_map, read_poses
from celloc.formats.clouds.ply import write_ply
from celloc.formats.description import describe
from celloc.formats.read import read_points

POINTS = make_points(600)


@pytest.mark.parametrize("name", MAP_WRITERS)
def test_every_format_gives_the_same_points(name, tmp_path):
    MAP_WRITERS[name](tmp_path / name, POINTS)
    path = (tmp_path / name).rename(tmp_path / f"carte d'été {name.upper()}")
    assert np.abs(np.concatenate(list(read_points(path)))[:, :3] - POINTS).max() < 1e-6
    assert describe(path)["kind"] == "map"


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_an_organised_cloud_loses_its_holes(encoding, tmp_path):
    points = POINTS.copy()
    points[::3] = np.nan
    pcd(tmp_path / "a.pcd", points, encoding, height=20)
    assert describe(tmp_path / "a.pcd")["count"] == 400


@pytest.mark.parametrize("name", ["ours.ply", "survey.laz", "cloud.xyz", "points.npz"])
def test_a_map_in_utm_keeps_its_millimetres(name, tmp_path):
    points = POINTS + [465_000.0, 5_247_000.0, 400.0]
    MAP_WRITERS[name](tmp_path / name, points)
    found = read_map(tmp_path / name).points()
    assert np.abs(np.sort(found, axis=0) - np.sort(points, axis=0)).max() < 1e-5


SHADES = np.arange(len(POINTS)) % 250.0
SHADED = np.column_stack([POINTS, SHADES])
GREY = np.column_stack([POINTS, SHADES, SHADES, SHADES])
PACKED = (0xFF000000 + 0x010101 * SHADES).astype("<u4")


def everything(path):
    return np.concatenate(list(read_points(path)))


def plain_pcd(path, fields, types, count, encoding, data):
    sizes = " ".join(kind[1] for kind in types.split())
    letters = " ".join(kind[0] for kind in types.split())
    header = f"FIELDS {fields}\nSIZE {sizes}\nTYPE {letters}\nWIDTH {count}\nDATA {encoding}\n"
    path.write_bytes(header.encode() + data)


def plain_ply(path, properties, count, encoding, data):
    lines = "".join(f"property {each}\n" for each in properties)
    path.write_bytes(f"ply\nformat {encoding} 1.0\nelement vertex {count}\n{lines}end_header\n".encode() + data)


def survey(path, points, records=(), extended=(), point_format=7, **fields):
    cloud = laspy.create(point_format=point_format)
    cloud.header.scales = np.full(3, 1e-6)
    cloud.header.vlrs.extend(records)
    if extended:
        cloud.evlrs = VLRList(extended)
    cloud.x, cloud.y, cloud.z = points.T
    for name, values in fields.items():
        cloud[name] = np.asarray(values, "u2" if name in ("intensity", "red", "green", "blue") else "u1")
    cloud.write(path)


XYZ = ["float x", "float y", "float z"]
COLOURED = np.rec.fromarrays([*POINTS.T, PACKED], "<f4,<f4,<f4,<u4").tobytes()
SHADED_WRITERS = {
    "ours.ply": lambda path: write_ply(path, SHADED),
    "cloudcompare.ply": lambda path: plain_ply(
        path, [*XYZ, "float scalar_Intensity"], 600, "ascii", table_bytes(SHADED)
    ),
    "colour.ply": lambda path: plain_ply(
        path, [*XYZ, "uchar red", "uchar green", "uchar blue"], 600, "ascii", table_bytes(GREY)
    ),
    "packed.pcd": lambda path: plain_pcd(path, "x y z rgb", "F4 F4 F4 F4", 600, "binary", COLOURED),
    "integer.pcd": lambda path: plain_pcd(
        path, "x y z rgb", "F4 F4 F4 U4", 600, "ascii", table_bytes(np.c_[POINTS, PACKED])
    ),
    "float.pcd": lambda path: plain_pcd(
        path, "x y z rgb", "F4 F4 F4 F4", 600, "ascii", table_bytes(np.c_[POINTS, (PACKED & 0xFFFFFF).view("<f4")])
    ),
    "echo.las": lambda path: survey(path, POINTS, intensity=SHADES, red=SHADES[::-1]),
    "colour.laz": lambda path: survey(path, POINTS, red=SHADES, green=SHADES, blue=SHADES),
    "scan.bin": lambda path: SHADED.astype("<f4").tofile(path),
    "four.xyz": lambda path: path.write_bytes(table_bytes(SHADED)),
    "colour.xyz": lambda path: path.write_bytes(table_bytes(GREY)),
    "named.csv": lambda path: path.write_bytes(b"Intensity,X,Y,Z\n" + table_bytes(SHADED[:, [3, 0, 1, 2]], ",")),
    "rows.npy": lambda path: np.save(path, SHADED),
    "records.npy": lambda path: np.save(path, np.rec.fromarrays(SHADED.T, names="x,y,z,intensity")),
    "columns.npz": lambda path: np.savez(path, **dict(zip(["x", "y", "z", "intensity"], SHADED.T, strict=True))),
}


@pytest.mark.parametrize("name", SHADED_WRITERS)
def test_intensity_or_brightness_comes_with_the_points(name, tmp_path):
    SHADED_WRITERS[name](tmp_path / name)
    assert np.abs(everything(tmp_path / name) - SHADED).max() < 1e-4
    assert read_map(tmp_path / name).intensity.max() == 255


def test_normals_and_other_named_columns_are_no_intensity(tmp_path):
    (tmp_path / "normals.xyz").write_bytes(table_bytes(np.c_[POINTS, POINTS / 60]))
    (tmp_path / "labels.csv").write_bytes(b"x,y,z,label\n" + table_bytes(SHADED, ","))
    assert everything(tmp_path / "normals.xyz").shape == everything(tmp_path / "labels.csv").shape == POINTS.shape


def test_pcls_padding_is_passed_over(tmp_path):
    properties = [*XYZ, "list uint uchar _", "float intensity"]
    rows = [struct.pack("<3fI4xf", *point, 4, shade) for *point, shade in SHADED]
    plain_ply(path := tmp_path / "a.ply", properties, 600, "binary_little_endian", b"".join(rows))
    assert np.array_equal(everything(path), SHADED)
    plain_ply(path, properties, 1, "ascii", b"1 2 3 4 0 0 0 0 9\n")
    assert everything(path).tolist() == [[1, 2, 3, 9]]
    uneven = rows[0] + struct.pack("<3fI8xf", 1, 2, 3, 8, 0)
    plain_ply(path, properties, 2, "binary_little_endian", uneven)
    with pytest.raises(InputError, match="varying length"):
        everything(path)


def geotiff(**keys):
    codes = {"model": 1024, "system": 3072, "unit": 3076, "vertical_system": 4096, "vertical_unit": 4099}
    rows = [[1, 1, 0, len(keys)], *([codes[name], 0, 1, value] for name, value in keys.items())]
    return laspy.VLR("LASF_Projection", 34735, record_data=np.array(rows, "<u2").tobytes())


def wkt(system):
    return WktCoordinateSystemVlr(CRS(system).to_wkt("WKT1_GDAL"))


US_FOOT, FOOT = 1200 / 3937, 0.3048
LOCAL_FEET = WktCoordinateSystemVlr(f'LOCAL_CS["site",LOCAL_DATUM["d",0],UNIT["US survey foot",{US_FOOT}]]')
UNITS = {
    "local": ({"records": [LOCAL_FEET]}, US_FOOT, US_FOOT),
    "after the points": ({"extended": [wkt("EPSG:2227")]}, US_FOOT, US_FOOT),
    "heights in feet": ({"records": [wkt("EPSG:26910+6360")]}, 1, US_FOOT),
    "UTM": ({"records": [wkt("EPSG:32632")]}, 1, 1),
    "code alone": ({"records": [geotiff(model=1, system=2992)], "point_format": 3}, FOOT, FOOT),
    "stated units": (
        {"records": [geotiff(system=32767, unit=9003, vertical_unit=9001)], "point_format": 3},
        US_FOOT,
        1,
    ),
    "vertical code": ({"records": [geotiff(system=26910, vertical_system=6360)], "point_format": 3}, 1, US_FOOT),
    "old vertical code": ({"records": [geotiff(system=26910, vertical_system=5103)], "point_format": 3}, 1, 1),
}


@pytest.mark.parametrize("name", UNITS)
def test_a_survey_is_converted_to_metres(name, tmp_path):
    options, across, up = UNITS[name]
    survey(tmp_path / "a.las", POINTS, **options)
    assert np.abs(everything(tmp_path / "a.las")[:, :3] - POINTS * [across, across, up]).max() < 1e-5


def test_a_map_in_degrees_is_refused(tmp_path):
    points = POINTS * [1e-5, 1e-5, 1] + [8.5, 47.4, 400]
    survey(tmp_path / "wkt.las", points[:5], [wkt("EPSG:4326")])
    survey(tmp_path / "keys.las", points[:5], [geotiff(model=2)], point_format=3)
    write_ply(tmp_path / "silent.ply", points)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="longitude and latitude"):
            read_map(path)


@pytest.mark.parametrize("point_format", [3, 6])
def test_withheld_points_and_noise_are_left_out(point_format, tmp_path):
    marks = {"withheld": [0, 1, 0, 0, 0], "classification": [2, 2, 7, 18, 6]}
    survey(tmp_path / "a.las", POINTS[:5], point_format=point_format, **marks)
    assert np.allclose(everything(tmp_path / "a.las")[:, :3], POINTS[[0, 4]], atol=1e-5)


@pytest.mark.parametrize("name", ["binary.pcd", "ascii.pcd", "ours.ply", "cloud.xyz", "points.npy"])
def test_utm_that_went_through_float32_is_refused(name, tmp_path):
    MAP_WRITERS[name](tmp_path / name, (POINTS + [465_000, 5_247_000, 400]).astype(np.float32).astype(np.float64))
    with pytest.raises(InputError, match="steps of 0.5 m.*float32"):
        read_map(tmp_path / name)


def test_mgrs_in_float32_and_a_voxel_grid_in_utm_are_fine(tmp_path):
    pcd(tmp_path / "mgrs.pcd", POINTS + [89_000, 43_000, 40], "binary")
    write_ply(tmp_path / "grid.ply", np.round(POINTS / 0.4) * 0.4 + [465_000, 5_247_000, 400])
    assert len(read_map(tmp_path / "mgrs.pcd")) == len(read_map(tmp_path / "grid.ply")) == len(POINTS)


def test_a_folder_of_tiles_is_one_map(tmp_path):
    (folder := tmp_path / "pointcloud_map.pcd").mkdir()
    for index in range(3):
        pcd(folder / f"{index}.pcd", POINTS[(POINTS[:, 0] + 30) // 20 == index], "binary_compressed")
    (folder / "pointcloud_map_metadata.yaml").write_text("x_resolution: 20\n")
    assert np.allclose(np.sort(read_map(folder).points(), axis=0), np.sort(POINTS, axis=0), atol=1e-5)
    assert describe(folder)["count"] == len(POINTS)


def test_a_folder_of_scans_is_not_a_map(tmp_path):
    for index in range(4):
        write_ply(tmp_path / f"{index}.ply", POINTS[index::4])
    with pytest.raises(InputError, match="celloc map --scans"):
        read_map(tmp_path)


def test_lio_sams_trajectory_is_poses(tmp_path):
    rows = np.rec.fromarrays([[1], [2], [3], [0], [0.1], [0.2], [0.3], [1_700_000_000.25]], "<f4," * 7 + "<f8")
    path = tmp_path / "transformations.pcd"
    plain_pcd(path, "x y z intensity roll pitch yaw time", "F4 " * 7 + "F8", 1, "binary", rows.tobytes())
    found = read_poses(path)
    roll, pitch, yaw = Rotation.from_rotvec(np.diag([0.1, 0.2, 0.3])).as_matrix()
    assert found.t_us.tolist() == [1_700_000_000_250_000]
    assert np.allclose(found.poses[0, :3], np.c_[yaw @ pitch @ roll, [1, 2, 3]])
    with pytest.raises(InputError, match="holds poses, not a map"):
        read_map(path)
