"""What each topic of a bag offers."""

from functools import partial

from celloc.errors import InputError
from celloc.formats.bags import frames, messages, poses, scans
from celloc.formats.bags.events import BagRecording
from celloc.formats.bags.imu import read_imu
from celloc.formats.bags.packets import holds_events
from celloc.formats.bags.storage import Bag, open_bag
from celloc.formats.calibration.intrinsics import Intrinsics, from_camera_info
from celloc.formats.parts import FRAME_CAMERA, Address, Kind, Part


def topic_parts(address: Address, kind: Kind | None) -> list[Part]:
    bag = open_bag(address.path)
    found = [part for topic in bag.topics if (part := _part(bag, topic))]
    if _wants_poses_from_tf(bag, address.name, kind, found):
        found += frames.pose_parts(bag, address.name)
    if kind in (None, "extrinsic"):
        found += frames.extrinsic_parts(bag, address.name)
    return found


def _wants_poses_from_tf(bag: Bag, name: str, kind: Kind | None, topics: list[Part]) -> bool:
    """/tf is long, so it is read for poses only if they may be named, or if no other topic has any."""
    if kind is None:
        return not (":" in name and frames.are_fixed(bag, name))
    if kind != "poses":
        return False
    if name:
        return all(part.name != name for part in topics)
    return not any(part.kind == "poses" and part.usual for part in topics)


def _part(bag: Bag, topic: str) -> Part | None:
    type_name = bag.topics[topic]
    format = f"{bag.format}, {type_name.replace('/msg/', '/')}"
    if holds_events(type_name):
        return Part("events", format, partial(BagRecording, bag, topic), topic)
    if type_name in messages.POSE_TYPES:
        frame = partial(poses.moving_frame, bag, topic)
        return Part("poses", format, partial(poses.read_poses, bag, topic), topic, usual=True, frame=frame)
    if type_name == messages.PATH:
        return Part("poses", format, partial(poses.read_path, bag, topic), topic)
    if scans.holds_scans(type_name):
        return Part("scans", format, partial(scans.ScanTopic, bag, topic), topic)
    if type_name == messages.IMU:
        return Part("imu", format, partial(read_imu, bag, topic), topic)
    if type_name == messages.CAMERA_INFO:
        return Part("camera", format, partial(_read_camera, bag, topic), topic, _camera_label(bag, topic))
    if type_name in messages.TRANSFORMS:
        return None
    return Part("unread", format, partial(_refuse, topic, type_name), topic)


def _camera_label(bag: Bag, topic: str) -> str:
    beside = [type_name for other, type_name in bag.topics.items() if other.startswith(messages.namespace(topic))]
    has_images = any(type_name.endswith("Image") for type_name in beside)
    return FRAME_CAMERA if has_images and not any(map(holds_events, beside)) else ""


def _read_camera(bag: Bag, topic: str) -> Intrinsics:
    return from_camera_info(messages.first_message(bag, topic), topic)


def _refuse(topic: str, type_name: str) -> None:
    raise InputError(f"{topic} holds {type_name}, which celloc does not read.")
