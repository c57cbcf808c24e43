"""ROS 1 and ROS 2 bags. No ROS install is needed, and no message definitions in the bag."""

from functools import partial

from celloc.formats.bags import frames, messages, packets, scans
from celloc.formats.bags.events import BagRecording
from celloc.formats.bags.storage import Bag
from celloc.formats.parts import FRAME_CAMERA, Address, Kind, Part


def parts(address: Address, kind: Kind | None) -> list[Part]:
    bag, found = Bag(address.path), []
    event_topics = [topic for topic, type_name in bag.topics.items() if packets.holds_events(type_name)]
    image_topics = [topic for topic, type_name in bag.topics.items() if type_name.endswith("Image")]
    for topic, type_name in bag.topics.items():
        format, namespace = f"{bag.format}, {type_name.replace('/msg/', '/')}", topic.rpartition("/")[0] + "/"
        if topic in event_topics:
            found.append(Part("events", format, partial(BagRecording, bag, topic), topic))
        elif type_name in messages.POSE_TYPES:
            frame = partial(messages.moving_frame, bag, topic)
            found.append(Part("poses", format, partial(messages.read_poses, bag, topic), topic, frame=frame))
        elif scans.holds_scans(type_name):
            found.append(Part("scans", format, partial(scans.ScanTopic, bag, topic), topic))
        elif type_name == messages.CAMERA_INFO:
            has_events, has_images = (any(t.startswith(namespace) for t in ts) for ts in (event_topics, image_topics))
            label = FRAME_CAMERA if has_images and not has_events else ""
            found.append(Part("camera", format, partial(messages.read_calibration, bag, topic), topic, label))
    if kind in (None, "extrinsic"):
        found += frames.parts(bag, address.name if kind or ":" in address.name else "", event_topics)
    return found
