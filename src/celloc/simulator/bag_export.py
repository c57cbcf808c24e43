"""A simulated drive as the one ROS 2 bag that a robot would record."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer

from celloc.events.packet import WINDOW_US, Events
from celloc.formats.bags.writer import Publisher
from celloc.formats.calibration.mount import write_mount
from celloc.formats.poses.tum import write_tum
from celloc.geometry.imu import Imu
from celloc.geometry.poses import invert
from celloc.progress import progress
from celloc.simulator.export import simulated_folder
from celloc.simulator.imu import simulate_imu
from celloc.simulator.rig import T_BASE_LIDAR, T_CAMERA_IMU, Rig

BAG_FILES = ("drive.mcap", "metadata.yaml", "truth.tum", "true_mount.yaml")
_BASE = "base_link"
_LIDAR = "lidar"
_CAMERA = "camera_optical"
_IMU = "imu"
_PACKET_US = 10_000
_TF_STEP_US = 20_000
_METADATA_VERSION: Final = 8

Message = tuple[int, Callable[[], None]]
"""When it is received, and the call that writes it."""


def write_bag(rig: Rig, folder: Path) -> None:
    """Make the folder a bag, with the camera's true poses and its true mount on the LiDAR beside the messages."""
    storage, metadata, truth, mount = BAG_FILES
    with simulated_folder(rig.recording, folder, BAG_FILES), TemporaryDirectory(".partial", ".", folder) as scratch:
        bag = Path(scratch, Path(storage).stem)
        with Writer(bag, version=_METADATA_VERSION, storage_plugin=StoragePlugin.MCAP) as writer:
            _record(rig, Publisher(writer))
        for name in (storage, metadata):
            (bag / name).replace(folder / name)
        write_tum(folder / truth, rig.truth)
        write_mount(folder / mount, rig.T_lidar_camera, body=_LIDAR, time_offset=rig.time_offset_s)


def _record(rig: Rig, publisher: Publisher) -> None:
    recording = rig.recording
    start_us = recording.scenario.start_us
    links = {(_BASE, _LIDAR): T_BASE_LIDAR, (_BASE, _CAMERA): rig.stated_T_base_camera, (_CAMERA, _IMU): T_CAMERA_IMU}
    publisher.transforms("/tf_static", start_us, links, start_us)
    publisher.camera_info("/camera/camera_info", _CAMERA, start_us, recording.camera)
    imu = simulate_imu(recording.truth, recording.rng("imu"), T_imu_camera=invert(T_CAMERA_IMU))
    rng = recording.rng("sweeps")
    for events in progress(recording.packets(), "Simulating", len(recording.query_times_us), "window"):
        start_us = events.end_us - WINDOW_US
        messages = [*_packets(rig, publisher, events), *_imu(publisher, imu, start_us), *_tf(rig, publisher, start_us)]
        for _, write in sorted(messages, key=lambda message: message[0]):
            write()
        publisher.scan("/lidar/points", _LIDAR, rig.on_lidar_clock(start_us), rig.sweep(start_us, rng), events.end_us)
    for _, write in _tf(rig, publisher, int(recording.query_times_us[-1])):
        write()


def _packets(rig: Rig, publisher: Publisher, events: Events) -> Iterator[Message]:
    cuts = np.searchsorted(events.t_us, np.arange(events.end_us - WINDOW_US, events.end_us + 1, _PACKET_US))
    for packet in filter(len, (events[first:end] for first, end in pairwise(cuts))):
        yield int(packet.t_us[-1]), partial(publisher.events, "/camera/events", _CAMERA, packet, rig.recording.camera)


def _imu(publisher: Publisher, imu: Imu, start_us: int) -> Iterator[Message]:
    for row in range(*np.searchsorted(imu.t_us, [start_us, start_us + WINDOW_US])):
        t_us = int(imu.t_us[row])
        yield t_us, partial(publisher.imu, "/camera/imu", _IMU, t_us, imu.gyro[row], imu.accel[row])


def _tf(rig: Rig, publisher: Publisher, start_us: int) -> Iterator[Message]:
    for t_us in filter(rig.truth.covers, range(start_us, start_us + WINDOW_US, _TF_STEP_US)):
        links = {("map", _BASE): rig.truth.at(t_us) @ invert(rig.T_base_camera)}
        yield t_us, partial(publisher.transforms, "/tf", rig.on_lidar_clock(t_us), links, t_us)
