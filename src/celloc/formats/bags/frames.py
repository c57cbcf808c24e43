"""Extrinsics from a bag's /tf_static."""

from functools import partial

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.bags import messages, packets
from celloc.formats.bags.storage import Bag
from celloc.formats.parts import Part
from celloc.geometry.poses import invert

_MAX_FRAMES = 1000


class _Tree:
    def __init__(self, bag: Bag) -> None:
        topics = [
            name for name, kind in bag.topics.items() if name.endswith("tf_static") and kind == messages.TRANSFORMS
        ]
        self._links = {
            _plain(link.child_frame_id): (_plain(link.header.frame_id), messages.pose_numbers(link))
            for topic in topics
            for _, data in bag.messages(topic)
            for link in messages.parsed(bag, topic, data).transforms
        }
        parents = {parent for parent, _ in self._links.values()}
        self.frames, self.leaves = sorted({*self._links, *parents}), sorted(self._links.keys() - parents)
        if len(self.frames) > _MAX_FRAMES:
            raise InputError(f"/tf_static has over {_MAX_FRAMES} frames. Give the extrinsic as a matrix.")

    def lineage(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to its root."""
        frames = [frame]
        while frames[-1] in self._links:
            frames.append(self._links[frames[-1]][0])
            if len(frames) > len(self.frames):
                raise InputError("The frames of /tf_static form a loop. Give the extrinsic as a matrix.")
        return frames

    def transform(self, body: str, camera: str) -> Array:
        if unknown := [frame for frame in (body, camera) if frame not in self.frames]:
            raise InputError(f"/tf_static has no frame {unknown[0]!r}. Choose from: {', '.join(self.frames)}.")
        if self.lineage(body)[-1] != self.lineage(camera)[-1]:
            raise InputError(f"/tf_static does not connect {body} to {camera}. Give the extrinsic as a matrix.")
        return invert(self._in_root(body)) @ self._in_root(camera)

    def _in_root(self, frame: str) -> Array:
        pose = np.eye(4)
        for child in self.lineage(frame)[:-1]:
            pose = messages.poses_from([self._links[child][1]])[0] @ pose
        return pose


def parts(bag: Bag, name: str, event_topics: list[str]) -> list[Part]:
    """The pair that `body:camera` names, or else every pair that the bag leaves open."""
    tree = _Tree(bag)
    if not tree.frames:
        return []
    if ":" in name:
        body, _, camera = name.partition(":")
        return [Part("extrinsic", "/tf_static", partial(tree.transform, _plain(body), _plain(camera)), name)]
    cameras = _camera_frames(tree, {topic: _plain(packets.frame_id(bag, topic)) for topic in event_topics})
    odometry = [topic for topic, kind in bag.topics.items() if kind == messages.ODOMETRY]
    moving = {_plain(messages.first_message(bag, topic).child_frame_id) for topic in odometry}
    bodies = [frame for frame in tree.frames if frame in moving] or tree.frames
    return [
        Part("extrinsic", "/tf_static", partial(tree.transform, body, camera), f"{body}:{camera}", topic)
        for camera, topic in cameras.items()
        for body in bodies
        if (body != camera or body in moving) and tree.lineage(body)[-1] == tree.lineage(camera)[-1]
    ]


def _camera_frames(tree: _Tree, event_frames: dict[str, str]) -> dict[str, str]:
    """Each with its topic of events, if known. ROS calls a frame that looks along z "optical"."""
    optical = [frame for frame in tree.frames if "optical" in frame]
    cameras = {
        camera: topic
        for topic, frame in event_frames.items()
        if frame in tree.frames
        for camera in [each for each in optical if frame in tree.lineage(each)] or [frame]
    }
    return cameras or dict.fromkeys(optical or tree.leaves, "")


def _plain(frame: str) -> str:
    return frame.strip().lstrip("/")
