"""Scans as the usual drivers publish them, serialized by rosbags."""

import numpy as np
from rosbags.typesys import get_types_from_msg

_TYPE_CODES = {"u1": 2, "u2": 4, "u4": 6, "f4": 7, "f8": 8}
_LIVOX = {
    "CustomPoint": "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\nuint8 reflectivity\nuint8 tag\nuint8 line",
    "CustomMsg": "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\nuint8[3] rsvd\n"
    "CustomPoint[] points",
}
# For each driver: its time field with type and offset, the point's size, whether it stamps the last point, and how it
# writes a time, given the stamp and the seconds from it.
DRIVERS = {
    "velodyne": (("time", "f4", 18), 22, True, lambda stamp_s, seconds: seconds),
    "ouster": (("t", "u4", 20), 48, False, lambda stamp_s, seconds: np.rint(seconds * 1e9)),
    "hesai": (("timestamp", "f8", 24), 48, False, lambda stamp_s, seconds: stamp_s + seconds),
    "hesai on its own clock": (("timestamp", "f8", 24), 48, False, lambda stamp_s, seconds: stamp_s - 2e8 + seconds),
    "robosense": (("timestamp", "f8", 18), 26, True, lambda stamp_s, seconds: stamp_s + seconds),
    "livox": (("timestamp", "f8", 18), 26, False, lambda stamp_s, seconds: (stamp_s + seconds) * 1e9),
}


def add_cloud(bag, t_us, sweep, driver="velodyne", topic="/points", rows=1, row_padding=0, order="<"):
    """`sweep` is points, their seconds from `t_us`, and their intensity."""
    points, seconds, intensity = sweep
    time_field, size, stamps_last, written = DRIVERS[driver]
    stamp_us = t_us + round(1e6 * (seconds.max() if stamps_last else seconds.min()))
    layout = [("x", "f4", 0), ("y", "f4", 4), ("z", "f4", 8), ("intensity", "f4", 12), ("ring", "u2", 16), time_field]
    names, types, offsets = zip(*layout, strict=True)
    dtype = np.dtype({"names": names, "formats": [order + t for t in types], "offsets": offsets, "itemsize": size})
    records = np.zeros(len(points), dtype)
    records["x"], records["y"], records["z"] = points.T
    records["intensity"] = intensity
    records[time_field[0]] = written(stamp_us / 1e6, seconds + (t_us - stamp_us) / 1e6)
    data = np.pad(records.view(np.uint8).reshape(rows, -1), ((0, 0), (0, row_padding)))
    fields = [bag.new("sensor_msgs/PointField", name, offset, _TYPE_CODES[code], 1) for name, code, offset in layout]
    shape = (rows, len(points) // rows, fields, order == ">", size, data.shape[1], data.ravel(), False)
    bag.messages.append(
        (t_us + 80_000, topic, bag.new("sensor_msgs/PointCloud2", bag.header(stamp_us, "lidar"), *shape))
    )
    return bag


def add_livox(bag, t_us, sweep, package="livox_ros_driver2"):
    for name, definition in _LIVOX.items():
        if f"{package}/msg/{name}" not in bag.types.types:
            bag.types.register(get_types_from_msg(definition, f"{package}/msg/{name}"))
    rows = [
        bag.new(f"{package}/CustomPoint", round(1e9 * seconds), *point, int(intensity), 0, 1)
        for point, seconds, intensity in zip(*sweep, strict=True)
    ]
    fields = (t_us * 1000, len(rows), 0, np.zeros(3, np.uint8), rows)
    bag.messages.append((t_us, "/livox/lidar", bag.new(f"{package}/CustomMsg", bag.header(t_us, "livox"), *fields)))
    return bag
