"""One made-up scene, and writers of it in every format, written from the formats' specifications."""

import io
import struct

import h5py
import laspy
import lz4.frame
import numpy as np
from scipy.spatial.transform import Rotation

from celloc import Camera, Events, Trajectory
from celloc.formats.clouds.ply import write_ply
from celloc.formats.containers.zstandard import zstd
from celloc.formats.events.dsec import write_events
from celloc.geometry.poses import make_pose

SIZE = (346, 260)
CAMERA = Camera(*SIZE, 226.5, 225.25, 171.5, 131.0, "radtan", (-0.1, 0.05, 0.001, -0.002))
# Just before an EVT 3 clock wraps.
START_US = (1 << 24) - 400_000
T_LIDAR_CAMERA = make_pose(Rotation.from_rotvec([1.2, -1.1, 1.3]).as_matrix(), [0.1, -0.2, 0.3])


def make_events(count, seconds=1.0, start_us=START_US):
    """With runs along a row and along a column, which the vector words of the packed encodings need."""
    rng = np.random.default_rng(count)
    t = np.sort(rng.integers(0, seconds * 1e6, count)) + start_us
    x, y, on = rng.integers(0, SIZE[0] - 8, count), rng.integers(0, SIZE[1] - 8, count), rng.random(count) < 0.4
    for step, along in ((0, x), (10, y)):
        for first in range(step, count - 4, 100):
            for column in (t, x, y, on):
                column[first : first + 3] = column[first]
            along[first : first + 3] += [0, 2, 7]
    return Events(t, x, y, on)


def make_points(count):
    return np.random.default_rng(count).uniform(-30, 30, (count, 3)).astype(np.float32).astype(np.float64)


def make_trajectory(count=12, start_us=START_US):
    rng = np.random.default_rng(count)
    poses = make_pose(Rotation.random(count, rng=rng).as_matrix(), rng.uniform(-50, 50, (count, 3)))
    return Trajectory(start_us + 100_003 * np.arange(count), poses)


def same_events(found, expected, tolerance_us=0):
    return (
        len(found) == len(expected)
        and np.abs(found.t_us - expected.t_us).max(initial=0) <= tolerance_us
        and all(np.array_equal(getattr(found, name), getattr(expected, name)) for name in ("x", "y", "on"))
    )


def rows_of(events):
    return zip(*(column.tolist() for column in (events.t_us, events.x, events.y, events.on.astype(int))), strict=True)


def hdf5(path, **datasets):
    with h5py.File(path, "a") as file:
        for name, values in datasets.items():
            file[name.replace("__", "/")] = values


def m3ed(path, events, camera=CAMERA, side="left"):
    columns = {"x": events.x, "y": events.y, "t": events.t_us, "p": events.on.astype("i1")}
    columns["ms_map_idx"] = np.searchsorted(events.t_us, np.arange(0, events.t_us[-1], 1000)).astype("u8")
    with h5py.File(path, "a") as file:
        group = file.create_group(f"prophesee/{side}")
        for name, values in columns.items():
            group.create_dataset(name, data=values, compression="lzf")
        group["calib/intrinsics"], group["calib/distortion_coeffs"] = camera.intrinsics, camera.distortion
        group["calib/camera_model"], group["calib/distortion_model"] = "pinhole", "radtan"
        group["calib/resolution"] = [camera.width, camera.height]


def xytp(events):
    return np.column_stack([events.x, events.y, events.t_us / 1e6, 2.0 * events.on - 1])


def packed_words(events, codes, vector_along_x=True):
    """EVT 3, or libcaer_cmp with its own codes and its axes swapped. One list of words for each event."""
    high_code, low_code, row_code, single_code, base_code, vector_code = (code << 12 for code in codes)
    words, last_high, last_t, last_row, run = [], None, None, None, None
    for t, x, y, on in rows_of(events):
        along, row = (x, y) if vector_along_x else (y, x)
        if run and run[:3] == (t, row, on) and run[4] < along < run[3] + 8:
            words[run[5]][-1:] = [] if words[run[5]][-1] >> 12 == single_code >> 12 else words[run[5]][-1:]
            if not words[run[5]] or words[run[5]][-1] >> 12 != vector_code >> 12:
                words[run[5]] += [base_code | on << 11 | run[3], vector_code | 1]
            words[run[5]][-1] |= 1 << along - run[3]
            run = (*run[:4], along, run[5])
            words.append([])
            continue
        own = [high_code | t >> 12 & 0xFFF] * (t >> 12 != last_high) + [low_code | t & 0xFFF] * (t != last_t)
        words.append(own + [row_code | row] * (row != last_row) + [single_code | on << 11 | along])
        last_high, last_t, last_row, run = t >> 12, t, row, (t, row, on, along, along, len(words) - 1)
    return words


def evt3_words(events):
    return packed_words(events, (8, 6, 0, 2, 3, 5))


def word_bytes(words):
    return np.array([word for own in words for word in own], "<u2").tobytes()


def raw(path, name, data):
    path.write_bytes(f"% format {name};height={SIZE[1]};width={SIZE[0]}\n% end\n".encode() + data)


def evt2_words(events, pixel_bits=0):
    t, x = events.t_us, events.x.astype(np.int64)
    pixel = events.on.astype(np.int64) << 28 | (t & 63) << 22 | (x >> pixel_bits << pixel_bits) << 11 | events.y
    return np.column_stack([8 << 28 | t >> 6, pixel]).ravel()


def evt21_words(events):
    masks = np.column_stack([np.zeros(len(events), np.int64), 1 << (events.x.astype(np.int64) & 31)]).ravel()
    return np.column_stack([masks, evt2_words(events, 5)]).astype("<u4")


def dat(path, events):
    address = events.x.astype(np.int64) | events.y.astype(np.int64) << 14 | events.on.astype(np.int64) << 28
    header = f"% Data file containing CD events.\n% Version 2\n% Width {SIZE[0]}\n% Height {SIZE[1]}\n".encode()
    path.write_bytes(header + b"\x0c\x08" + np.column_stack([events.t_us, address]).astype("<u4").tobytes())


def aedat4(path, streams, compression=1, table=True, packet_events=5000):
    pack = {0: bytes, 1: lz4.frame.compress, 3: zstd.compress}[compression]

    def vector_table(identifier, count, body):
        content = struct.pack("<I4s2xHHHiII", 16, identifier, 6, 8, 4, 6, 4, count) + body
        return pack(struct.pack("<I", len(content)) + content)

    attributes = f'<attr key="typeIdentifier">EVTS</attr><attr key="sizeX">{SIZE[0]}</attr><attr key="sizeY">260</attr>'
    nodes = "".join(f'<node name="{index}">{attributes}</node>' for index in range(len(streams)))
    xml = f'<dv version="2.0"><node name="outInfo">{nodes}</node></dv>'.encode()
    body, entries, start = b"", [], 18 + 45 + len(xml)
    for stream, events in enumerate(streams):
        for first in range(0, len(events), packet_events):
            part = events[first : first + packet_events]
            rows = np.rec.fromarrays([part.t_us, part.x, part.y, part.on], "<i8,<i2,<i2,<u4")
            data = vector_table(b"EVTS", len(part), rows.tobytes())
            entries.append((start + len(body) + 8, stream, len(data), len(part), *part.t_us[[0, -1]].tolist()))
            body += struct.pack("<ii", stream, len(data)) + data
    header = struct.pack(
        "<I4s2x5HiiqII", 20, b"IOHE", 10, 20, 4, 8, 16, 10, compression, start + len(body) if table else -1, 4, len(xml)
    )
    pointers = b"".join(struct.pack("<I", 4 * (len(entries) - i) + 60 * i + 16) for i in range(len(entries)))
    listed = b"".join(struct.pack("<2x7Hiqiiqqq", 14, 44, 4, 12, 20, 28, 36, 14, *entry) for entry in entries)
    ending = vector_table(b"FTAB", len(entries), pointers + listed) if table else b""
    path.write_bytes(b"#!AER-DAT4.0\r\n" + struct.pack("<I", 45 + len(xml)) + header + xml + b"\0" + body + ending)


def records(events):
    return np.rec.fromarrays([events.x, events.y, events.on.astype("i2"), events.t_us], names="x,y,p,t")


def text(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))


EVENT_WRITERS = {
    "dsec.h5": lambda path, e: write_events(path, [e[:1000], e[:0], e[1000:]], SIZE),
    "m3ed_data.h5": m3ed,
    "mvsec.hdf5": lambda path, e: hdf5(path, davis__left__events=xytp(e)),
    "plain.h5": lambda path, e: hdf5(path, x=e.x, y=e.y, t=e.t_us, p=e.on),
    "seconds.h5": lambda path, e: hdf5(path, events__xs=e.x, events__ys=e.y, events__ts=e.t_us / 1e6, events__ps=e.on),
    "records.h5": lambda path, e: hdf5(path, CD__events=records(e)),
    "evt2.raw": lambda path, e: raw(path, "EVT2", evt2_words(e).astype("<u4").tobytes()),
    "evt21.raw": lambda path, e: raw(path, "EVT21", evt21_words(e).tobytes()),
    "legacy.raw": lambda path, e: raw(path, "EVT21;endianness=legacy", evt21_words(e)[:, ::-1].tobytes()),
    "evt3.raw": lambda path, e: raw(path, "EVT3", word_bytes(evt3_words(e))),
    "events_td.dat": dat,
    "lz4.aedat4": lambda path, e: aedat4(path, [e]),
    "zstd.aedat4": lambda path, e: aedat4(path, [e], 3),
    "unfinished.aedat4": lambda path, e: aedat4(path, [e], 0, table=False),
    "rpg.txt": lambda path, e: text(path, (f"{t / 1e6:.21f} {x} {y} {on}" for t, x, y, on in rows_of(e))),
    "metavision.csv": lambda path, e: text(path, (f"{x},{y},{on},{t}" for t, x, y, on in rows_of(e))),
    "named.csv": lambda path, e: text(path, ["p,y,x,t_ns", *(f"{on},{y},{x},{t}000" for t, x, y, on in rows_of(e))]),
    "rows.npy": lambda path, e: np.save(path, xytp(e)),
    "columns.npy": lambda path, e: np.save(path, xytp(e).T.copy()),
    "records.npy": lambda path, e: np.save(path, records(e)),
    "stored.npz": lambda path, e: np.savez(path, t=e.t_us, x=e.x, y=e.y, p=e.on),
    "compressed.npz": lambda path, e: np.savez_compressed(path, t=e.t_us, x=e.x, y=e.y, polarity=2 * e.on - 1),
}


def table_bytes(rows, delimiter=" "):
    np.savetxt(buffer := io.BytesIO(), rows, "%.17g", delimiter)
    return buffer.getvalue()


def lzf(data):
    """Literal runs, and copies of the longest kind wherever a byte repeats."""
    out, place = bytearray(), 0
    while place < len(data):
        if place and data[place - 1 : place + 40] == data[place : place + 1] * 41:
            out, place = out + bytes([7 << 5, 40 - 9, 0]), place + 40
        else:
            out += bytes([len(data[place : place + 32]) - 1]) + data[place : place + 32]
            place += 32
    return bytes(out)


def pcd(path, points, encoding, height=1):
    cloud = np.zeros(len(points), [("normal", "<f4", 3), ("x", "<f4"), ("y", "<f4"), ("z", "<f8"), ("ring", "<u2")])
    cloud["x"], cloud["y"], cloud["z"] = points.T
    by_field = b"".join(cloud[name].tobytes() for name in cloud.dtype.names)
    data = {
        "ascii": lambda: table_bytes(np.column_stack([cloud["normal"], points, cloud["ring"]])),
        "binary": lambda: cloud.tobytes() + bytes(100),
        "binary_compressed": lambda: struct.pack("<II", len(lzf(by_field)), len(by_field)) + lzf(by_field),
    }[encoding]()
    header = (
        "# .PCD v0.7\nVERSION 0.7\nFIELDS normal x y z ring\nSIZE 4 4 4 8 2\nTYPE F F F F U\nCOUNT 3 1 1 1 1\n"
        f"WIDTH {len(points) // height}\nHEIGHT {height}\nVIEWPOINT 0 0 0 1 0 0 0\n"
        f"POINTS {len(points)}\nDATA {encoding}\n"
    )
    path.write_bytes(header.encode() + data)


def mesh(path, points, encoding):
    header = (
        f"ply\nformat {encoding} 1.0\ncomment é\nelement camera 1\nproperty uchar id\nelement vertex {len(points)}\n"
        "property uchar red\nproperty double x\nproperty float32 y\nproperty float z\n"
        "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
    )
    vertices = np.rec.fromarrays([np.ones(len(points)), *points.T], "u1,>f8,>f4,>f4")
    data = b"\7" + vertices.tobytes() + struct.pack(">B3i", 3, 0, 1, 2)
    if encoding == "ascii":
        data = b"7\n" + table_bytes(np.column_stack([np.ones(len(points)), points])) + b"5 0 1 2 3 4\n"
    path.write_bytes(header.encode() + data)


def las(path, points):
    survey = laspy.create(point_format=6, file_version="1.4")
    survey.header.scales, survey.header.offsets = np.full(3, 1e-6), np.round(points[0])
    survey.x, survey.y, survey.z = points.T
    survey.write(path)


MAP_WRITERS = {
    "ours.ply": write_ply,
    "ascii.ply": lambda path, p: mesh(path, p, "ascii"),
    "big.ply": lambda path, p: mesh(path, p, "binary_big_endian"),
    "ascii.pcd": lambda path, p: pcd(path, p, "ascii"),
    "binary.pcd": lambda path, p: pcd(path, p, "binary"),
    "compressed.pcd": lambda path, p: pcd(path, p, "binary_compressed"),
    "survey.las": las,
    "survey.laz": las,
    "scan.bin": lambda path, p: np.column_stack([p, np.ones(len(p))]).astype("<f4").tofile(path),
    "cloud.xyz": lambda path, p: path.write_bytes(table_bytes(p)),
    "cloud.pts": lambda path, p: path.write_bytes(f"{len(p)}\n".encode() + table_bytes(np.hstack([p, p]))),
    "cloud.csv": lambda path, p: path.write_bytes(b"id,Z,Y,X\n" + table_bytes(p[:, [0, 2, 1, 0]], ",")),
    "points.npy": lambda path, p: np.save(path, p.astype(np.float32)),
    "organised.npy": lambda path, p: np.save(path, p.reshape(10, -1, 3)),
    "points.npz": lambda path, p: np.savez(path, points=p),
}

_K = "[226.5, 0., 171.5, 0., 225.25, 131., 0., 0., 1.]"
_D = "-1e-1, 0.05, 1.0e-03, -0.002"
CAMERA_TEXTS = {
    "kalibr.yaml": "cam0:\n  camera_model: pinhole\n  intrinsics: [226.5, 225.25, 171.5, 131]\n"
    f"  distortion_model: radtan\n  distortion_coeffs: [{_D}]\n  resolution: [346, 260]\n",
    "ros.yaml": f"image_width: 346\nimage_height: 260\ncamera_matrix:\n  rows: 3\n  cols: 3\n  data: {_K}\n"
    f"distortion_model: plumb_bob\ndistortion_coefficients:\n  rows: 1\n  cols: 5\n  data: [{_D}, 0]\n",
    "echo.txt": "header:\n  seq: 1\nheight: 260\nwidth: 346\n"
    f"distortion_model: plumb_bob\nD: [{_D}, 0]\nK: {_K}\n---\n",
    "opencv.yml": f"%YAML:1.0\n---\nimage_width: 346\nimage_height: 260\ncamera_matrix: !!opencv-matrix\n   rows: 3\n"
    f"   cols: 3\n   dt: d\n   data: {_K}\ndistortion_coefficients: !!opencv-matrix\n   data:[ {_D}, 0. ]\n",
    "cam_to_cam.yaml": "intrinsics:\n  cam0:\n    camera_type: event\n    camera_matrix: [226.5, 225.25, 171.5, 131]\n"
    f"    distortion_model: radtan\n    distortion_coeffs: [{_D}]\n    resolution: [346, 260]\n",
    "calib.txt": "226.5 225.25 171.5 131.0 -0.1 0.05 0.001 -0.002 0.0\n",
}


def pose_rows(trajectory):
    quaternions = Rotation.from_matrix(trajectory.poses[:, :3, :3]).as_quat()
    return np.column_stack([trajectory.t_us / 1e6, trajectory.poses[:, :3, 3], quaternions])


def euroc(path, trajectory):
    header = "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []"
    rows = zip(trajectory.t_us, pose_rows(trajectory)[:, [1, 2, 3, 7, 4, 5, 6]].tolist(), strict=True)
    text(path, [header, *(f"{t}000,{','.join(map(str, row))}" for t, row in rows)])


def kitti(path, trajectory):
    path.write_bytes(table_bytes(trajectory.poses[:, :3].reshape(-1, 12)))
    path.with_name("times.txt").write_bytes(table_bytes(trajectory.t_us / 1e6))


def m3ed_poses(path, trajectory):
    T_camera_lidar = np.linalg.inv(T_LIDAR_CAMERA)
    T_lidar_map = np.linalg.inv(trajectory.poses @ T_camera_lidar)
    hdf5(path, ts=trajectory.t_us, Ln_T_L0=T_lidar_map, Cn_T_C0=T_camera_lidar @ T_lidar_map @ T_LIDAR_CAMERA)
    hdf5(path.with_name("flight_data.h5"), ouster__calib__T_to_prophesee_left=T_camera_lidar)


def mvsec_poses(path, trajectory):
    hdf5(path, davis__left__pose=trajectory.poses, davis__left__pose_ts=trajectory.t_us / 1e6)
    hdf5(path, davis__left__odometry=trajectory.poses[::-1], davis__left__odometry_ts=trajectory.t_us / 1e6)


POSE_WRITERS = {
    "poses.tum": lambda path, t: path.write_bytes(table_bytes(pose_rows(t))),
    "data.csv": euroc,
    "00.txt": kitti,
    "notes.csv": lambda path, t: text(
        path, ["note,time,x,y,z,qx,qy,qz,qw", *(f'"fine, thanks",{",".join(map(str, row))}' for row in pose_rows(t))]
    ),
    "stamped.txt": lambda path, t: path.write_bytes(table_bytes(np.c_[t.t_us / 1e6, t.poses[:, :3].reshape(-1, 12)])),
    "w_first.txt": lambda path, t: path.write_bytes(
        b"# Format: when x y z qw qx qy qz\n" + table_bytes(pose_rows(t)[:, [0, 1, 2, 3, 7, 4, 5, 6]])
    ),
    "flight_pose_gt.h5": m3ed_poses,
    "flying_gt.hdf5": mvsec_poses,
}
