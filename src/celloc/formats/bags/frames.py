"""The frames of a bag's /tf and /tf_static: fixed chains give extrinsics, and moving ones poses."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.bags import messages
from celloc.formats.bags.events import first_event_message
from celloc.formats.bags.messages import plain_frame
from celloc.formats.bags.packets import holds_events
from celloc.formats.bags.poses import moving_frame
from celloc.formats.bags.storage import Bag
from celloc.formats.parts import Part
from celloc.formats.poses.checked import trajectory_from
from celloc.geometry.poses import invert
from celloc.geometry.trajectory import Trajectory

_MAX_FRAMES = 1000
_FIXED_TOLERANCE = 1e-9


@dataclass(eq=False)
class _Link:
    """`T_parent_child`, each time that it was published."""

    parent: str
    child: str
    is_static: bool
    stamps_ns: list[int] = field(default_factory=list)
    received_ns: list[int] = field(default_factory=list)
    rows: list[tuple[float, ...]] = field(default_factory=list)

    @cached_property
    def is_fixed(self) -> bool:
        """ROS 1's static publisher, and some drivers, repeat a fixed transform on /tf."""
        return self.is_static or bool(np.ptp(self.rows, axis=0).max() <= _FIXED_TOLERANCE)

    @cached_property
    def trajectory(self) -> Trajectory:
        is_timed, t_us = messages.true_times(self.stamps_ns, self.received_ns)
        return trajectory_from(t_us, messages.poses_from(np.array(self.rows)[is_timed]))

    def at(self, t_us: Array) -> Array:
        return messages.poses_from(self.rows[-1:]) if self.is_fixed else self.trajectory.at(t_us)


class FrameTree:
    """ROS's frames, and the transforms between them. `frame_tree` gives a bag's."""

    def __init__(self) -> None:
        self._links: dict[tuple[str, str], _Link] = {}
        self._links_at: dict[str, list[_Link]] = {}

    @property
    def frames(self) -> list[str]:
        return sorted(self._links_at)

    def add(self, transforms: Iterable[Any], is_static: bool = True, received_ns: int = 0) -> None:
        """`TransformStamped` objects. A static one replaces the last; the others are all kept, before any query."""
        for transform in transforms:
            parent = plain_frame(transform.header.frame_id)
            child = plain_frame(transform.child_frame_id)
            link = self._links.get((parent, child)) or self._new_link(parent, child, is_static)
            if is_static:
                link.is_static = True
                link.rows = [messages.pose_numbers(transform)]
            elif not link.is_static:
                link.stamps_ns.append(messages.stamp_ns(transform))
                link.received_ns.append(received_ns)
                link.rows.append(messages.pose_numbers(transform))

    def _new_link(self, parent: str, child: str, is_static: bool) -> _Link:
        link = self._links[parent, child] = _Link(parent, child, is_static)
        for frame in (parent, child):
            self._links_at.setdefault(frame, []).append(link)
        if len(self._links_at) > _MAX_FRAMES:
            raise InputError(f"/tf has over {_MAX_FRAMES} frames. Give the poses or the extrinsic in another file.")
        return link

    def moving_pairs(self) -> list[tuple[str, str]]:
        """Each frame that moves against its parent, after each frame that nothing is the parent of."""
        links = self._links.values()
        roots = sorted({link.parent for link in links} - {link.child for link in links})
        moving = sorted({link.child for link in links if not link.is_fixed})
        return [(root, frame) for root in roots for frame in moving if frame in self._chains(root)]

    def fixed_to(self, frame: str) -> list[str]:
        return sorted(self._chains(frame, fixed_only=True)) if frame in self.frames else []

    def ancestors(self, frame: str) -> list[str]:
        """Those that it is fixed to, from its parent upwards."""
        chains = self._chains(frame, fixed_only=True) if frame in self.frames else {}
        return [above for above, chain in chains.items() if chain and not any(downwards for _, downwards in chain)]

    def cameras(self, event_frame: str) -> list[str]:
        """The frames that may be that of a camera with this frame in its messages. ROS calls z forward "optical"."""
        if "optical" in event_frame:
            return [event_frame] if event_frame in self.frames else []
        chains = self._chains(event_frame, fixed_only=True) if event_frame in self.frames else {}
        below = [frame for frame, chain in chains.items() if all(downwards for _, downwards in chain)]
        return [frame for frame in below if "optical" in frame] or below[:1]

    def likely_cameras(self) -> list[str]:
        """Where the events' messages name none of the frames."""
        fixed = [link for link in self._links.values() if link.is_fixed]
        leaves = sorted({link.child for link in fixed} - {link.parent for link in fixed})
        return [frame for frame in self.frames if "optical" in frame] or leaves

    def fixed_transform(self, a: str, b: str) -> Array:
        """`T_a_b`."""
        chain = self._chains(a, fixed_only=True).get(b) if a in self.frames else None
        if chain is None:
            moving = next(link for link, _ in self._chain(a, b) if not link.is_fixed)
            raise InputError(
                f"{b} is not fixed to {a}: {moving.child} moves against {moving.parent}. Name two frames of the rig."
            )
        return _along(chain, np.zeros(1, np.int64))[0]

    def trajectory(self, a: str, b: str) -> Trajectory:
        """`T_a_b` at the times of the chain's most frequent link, for as long as the others can be interpolated."""
        chain = self._chain(a, b)
        moving = [link for link, _ in chain if not link.is_fixed]
        timed = moving or [link for link, _ in chain if not link.is_static]
        if not timed:
            raise InputError(f"{b} is fixed to {a}, so it has no poses over time. Name the map's frame first.")
        t_us = np.unique(max(timed, key=lambda link: len(link.rows)).trajectory.t_us)
        for link in moving:
            t_us = t_us[link.trajectory.covers(t_us)]
        if not len(t_us):
            raise InputError(f"The transforms from {a} to {b} share no time. Put their publishers on one clock.")
        return trajectory_from(t_us, _along(chain, t_us))

    def _chain(self, a: str, b: str) -> list[tuple[_Link, bool]]:
        if unknown := [frame for frame in (a, b) if frame not in self.frames]:
            raise InputError(f"/tf has no frame {unknown[0]!r}. Choose from: {', '.join(self.frames)}.")
        chain = self._chains(a).get(b)
        if chain is None:
            raise InputError(f"/tf does not connect {a} to {b}, only to: {', '.join(sorted(self._chains(a)))}.")
        return chain

    def _chains(self, start: str, fixed_only: bool = False) -> dict[str, list[tuple[_Link, bool]]]:
        """The shortest way to each frame that can be reached: its links, and whether each is gone down or up."""
        chains: dict[str, list[tuple[_Link, bool]]] = {start: []}
        waiting = deque([start])
        while waiting:
            frame = waiting.popleft()
            for link in self._links_at[frame]:
                downwards = link.parent == frame
                beyond = link.child if downwards else link.parent
                if beyond not in chains and (link.is_fixed or not fixed_only):
                    chains[beyond] = [*chains[frame], (link, downwards)]
                    waiting.append(beyond)
        return chains


_trees: WeakKeyDictionary[Bag, dict[tuple[str, ...], FrameTree]] = WeakKeyDictionary()


def frame_tree(bag: Bag, static_only: bool = False) -> FrameTree:
    """Read once for each bag. /tf can have millions of messages, which `static_only` spares."""
    topics = sorted(bag.topics_of(*messages.TRANSFORMS), key=_is_static, reverse=True)
    chosen = tuple(filter(_is_static, topics) if static_only else topics)
    trees = _trees.setdefault(bag, {})
    if chosen not in trees:
        tree = FrameTree()
        for topic in chosen:
            # Each piece of a split bag may repeat the static topic, whatever its time.
            for received_ns, data in bag.messages(topic) if _is_static(topic) else bag.stream(topic):
                tree.add(messages.parsed(bag, topic, data).transforms, _is_static(topic), received_ns)
        trees[chosen] = tree
    return trees[chosen]


def pose_parts(bag: Bag, name: str) -> list[Part]:
    """The pair that `map:body` names, or else each frame that moves."""
    tree = frame_tree(bag)
    pairs = [_pair(name)] if ":" in name and tree.frames else tree.moving_pairs()
    return [
        Part("poses", "/tf", partial(tree.trajectory, a, b), name if ":" in name else f"{a}:{b}", frame=partial(str, b))
        for a, b in pairs
    ]


def are_fixed(bag: Bag, name: str) -> bool:
    a, b = _pair(name)
    return b in frame_tree(bag).fixed_to(a)


def extrinsic_parts(bag: Bag, name: str) -> list[Part]:
    """The pair that `body:camera` names, or else every pair that the bag leaves open."""
    if ":" in name:
        body, camera = _pair(name)
        tree = frame_tree(bag, static_only=True)
        tree = tree if camera in tree.fixed_to(body) else frame_tree(bag)
        return [Part("extrinsic", "/tf", partial(tree.fixed_transform, body, camera), name)] if tree.frames else []
    tree = frame_tree(bag)
    if not tree.frames:
        return []
    cameras = {camera: topic for topic in bag.topics for camera in event_cameras(bag, topic, tree)}
    moving = {moving_frame(bag, topic) for topic in bag.topics_of(messages.ODOMETRY)}
    moving = moving.intersection(tree.frames) or {frame for _, frame in tree.moving_pairs()}
    parts = []
    for camera, topic in (cameras or dict.fromkeys(tree.likely_cameras(), "")).items():
        for body in tree.fixed_to(camera):
            if body != camera or body in moving:
                load = partial(tree.fixed_transform, body, camera)
                parts.append(
                    Part("extrinsic", "/tf", load, f"{body}:{camera}", topic, body in moving, partial(str, body))
                )
    return parts


def event_cameras(bag: Bag, topic: str, tree: FrameTree) -> list[str]:
    if not holds_events(bag.topics[topic]):
        return []
    return tree.cameras(plain_frame(first_event_message(bag, topic).frame_id))


def _along(chain: list[tuple[_Link, bool]], t_us: Array) -> Array:
    steps = (link.at(t_us) if downwards else invert(link.at(t_us)) for link, downwards in chain)
    return reduce(np.matmul, steps, np.tile(np.eye(4), (len(t_us), 1, 1)))


def _pair(name: str) -> tuple[str, str]:
    first, _, second = name.partition(":")
    return plain_frame(first), plain_frame(second)


def _is_static(topic: str) -> bool:
    return topic.endswith("tf_static")
