"""Casting rays at solids, through a tree of bounding boxes."""

import numpy as np

from celloc.arrays import Array, compiled

MAX_SWELL_METRES = 0.03
MISS = 1e4
_LEAF_SOLIDS = 2
_FOLIAGE_STEPS = 5
_NOISE = np.random.default_rng(0).random((16, 16, 16)).astype(np.float32)


class Tracer:
    def __init__(self, solids: Array) -> None:
        reach = np.einsum("nij,ni->nj", np.abs(solids["axes"]), solids["half"] + MAX_SWELL_METRES)
        bounds = np.hstack([solids["centre"] - reach, solids["centre"] + reach])
        # Splitting by size as well as by position keeps walls and floors away from the small things.
        keys = np.column_stack([solids["centre"], np.log(reach.max(axis=1))])
        order = np.arange(len(solids))
        self._boxes = np.empty((2 * len(solids), 6), np.float32)
        self._links = np.zeros((2 * len(solids), 2), np.int64)
        _build_tree(self._boxes, self._links, order, bounds, keys, np.empty((2, 6), np.float32))
        self.solids = solids[order]

    def cast(self, origins: Array, directions: Array, sensor: int, swell: float = 0.0) -> tuple[Array, Array]:
        """Each ray's distance, in lengths of its direction, and the solid that it hits: `MISS` and -1 for none.

        `swell` grows every solid by that many metres, as the width of a laser beam does.
        """
        origins, directions = (np.array(a, np.float32, order="C") for a in np.broadcast_arrays(origins, directions))
        distances = np.empty(len(directions), np.float32)
        hits = np.empty(len(directions), np.int64)
        tree = self._boxes, self._links, self.solids, np.empty(256, np.int64)
        _cast(distances, hits, origins, directions, sensor, float(swell), *tree)
        return distances, hits


@compiled
def _build_tree(boxes: Array, links: Array, order: Array, bounds: Array, keys: Array, sides: Array) -> None:
    """A leaf's link is its first solid and their count; a branch's is its first child and 0."""
    links[0, 1] = len(order)
    node = 0
    nodes = 1
    while node < nodes:
        first = links[node, 0]
        count = links[node, 1]
        best_cost = np.inf
        best_key = -1
        best_cut = 0.0
        for key in range(4):
            low, high = np.inf, -np.inf
            for i in range(first, first + count):
                low = min(low, keys[order[i], key])
                high = max(high, keys[order[i], key])
            cut = (low + high) / 2
            below = 0
            for axis in range(3):
                sides[0, axis] = sides[1, axis] = 1e9
                sides[0, axis + 3] = sides[1, axis + 3] = -1e9
            for i in range(first, first + count):
                side = 1 if keys[order[i], key] > cut else 0
                below += 1 - side
                for axis in range(3):
                    sides[side, axis] = min(sides[side, axis], bounds[order[i], axis])
                    sides[side, axis + 3] = max(sides[side, axis + 3], bounds[order[i], axis + 3])
            cost = 0.0
            for axis in range(3):
                boxes[node, axis] = min(sides[0, axis], sides[1, axis])
                boxes[node, axis + 3] = max(sides[0, axis + 3], sides[1, axis + 3])
                for side in range(2):
                    other = (axis + 1) % 3
                    face = (sides[side, axis + 3] - sides[side, axis]) * (sides[side, other + 3] - sides[side, other])
                    cost += face * (count - below if side else below)
            if 0 < below < count and count > _LEAF_SOLIDS and cost < best_cost:
                best_cost = cost
                best_key = key
                best_cut = cut
        if best_key >= 0:
            middle = first
            for i in range(first, first + count):
                if keys[order[i], best_key] <= best_cut:
                    order[i], order[middle] = order[middle], order[i]
                    middle += 1
            links[nodes, 0] = first
            links[nodes, 1] = middle - first
            links[nodes + 1, 0] = middle
            links[nodes + 1, 1] = first + count - middle
            links[node, 0] = nodes
            links[node, 1] = 0
            nodes += 2
        node += 1


@compiled
def _cast(
    distances: Array,
    hits: Array,
    origins: Array,
    directions: Array,
    sensor: int,
    swell: float,
    boxes: Array,
    links: Array,
    solids: Array,
    stack: Array,
) -> None:
    one = np.float32(1)
    tiny = np.float32(1e-12)
    for ray in range(len(directions)):
        origin = origins[ray, 0], origins[ray, 1], origins[ray, 2]
        direction = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        inverse = one / (direction[0] + tiny), one / (direction[1] + tiny), one / (direction[2] + tiny)
        best = np.float32(MISS)
        hit = -1
        stack[0] = 0
        depth = 1
        while depth:
            depth -= 1
            first = links[stack[depth], 0]
            count = links[stack[depth], 1]
            for index in range(first, first + count):
                if solids[index]["seen_by"] & sensor:
                    distance = _solid_distance(solids[index], origin, direction, swell, float(best))
                    if distance < best:
                        best = np.float32(distance)
                        hit = index
            if count == 0:
                left = _box_distance(boxes, first, origin, inverse)
                right = _box_distance(boxes, first + 1, origin, inverse)
                nearer = 1 if right < left else 0
                stack[depth] = first + 1 - nearer
                depth += 1 if max(left, right) < best else 0
                stack[depth] = first + nearer
                depth += 1 if min(left, right) < best else 0
        distances[ray] = best
        hits[ray] = hit


@compiled
def _box_distance(boxes: Array, node: int, origin: tuple, inverse: tuple) -> float:
    enter = np.float32(0)
    leave = np.float32(MISS)
    for axis in range(3):
        low = (boxes[node, axis] - origin[axis]) * inverse[axis]
        high = (boxes[node, axis + 3] - origin[axis]) * inverse[axis]
        enter = max(enter, min(low, high))
        leave = min(leave, max(low, high))
    return enter if enter <= leave else np.float32(MISS)  # type: ignore[return-value]


@compiled
def _solid_distance(solid: np.void, origin: tuple, direction: tuple, swell: float, limit: float) -> float:
    axes = solid["axes"]
    shape = solid["shape"]
    x, y, z = origin[0] - solid["centre"][0], origin[1] - solid["centre"][1], origin[2] - solid["centre"][2]
    enter = -MISS
    leave = float(limit)
    square = 0.0
    linear = 0.0
    constant = -float(shape[4])
    for axis in range(3):
        scale = 1.0 / (solid["half"][axis] + swell)
        start = (axes[axis, 0] * x + axes[axis, 1] * y + axes[axis, 2] * z) * scale
        step = (axes[axis, 0] * direction[0] + axes[axis, 1] * direction[1] + axes[axis, 2] * direction[2]) * scale
        inverse = 1.0 / (step + 1e-15)
        enter = max(enter, -start * inverse - abs(inverse))
        leave = min(leave, -start * inverse + abs(inverse))
        square += shape[axis] * step * step
        taper = shape[3] if axis == 2 else 0.0
        linear += shape[axis] * start * step + 0.5 * taper * step
        constant += shape[axis] * start * start + taper * start
    if square > 1e-12 and enter < leave:
        root = np.sqrt(max(0.0, linear * linear - square * constant))
        enter = max(enter, (-linear - root) / square)
        leave = min(leave, (-linear + root) / square)
    if enter >= leave or enter < 0.01:
        return MISS
    if solid["gaps"] == 0:
        return enter
    thickness = (leave - enter) * np.sqrt(square) / 2
    gaps = solid["gaps"] + solid["fray"] * max(0.0, 1 - thickness * thickness) ** 2 if square > 0 else solid["gaps"]
    for step in range(_FOLIAGE_STEPS):
        t = enter + (leave - enter) * (step + 0.3) / (_FOLIAGE_STEPS + 1)
        x, y, z = origin[0] + t * direction[0], origin[1] + t * direction[1], origin[2] + t * direction[2]
        leaves = solid["texels_per_metre"]
        clump = _lattice(0.9 * x + 1.3 * y, 1.3 * y - 0.9 * z, 1.3 * z + 0.9 * x) + _lattice(
            3 * x - 2 * z, 3 * y + 2 * x, 3 * z
        )
        if 0.3 * clump + 0.4 * leaf_shade(leaves * x, leaves * y, leaves * z) > gaps:
            return t
    return MISS


@compiled
def leaf_shade(x: float, y: float, z: float) -> float:
    """A number in [0, 1) that is constant over each leaf."""
    return _lattice(x + 0.6 * y, y + 0.6 * z, z - 0.6 * x)


@compiled
def _lattice(x: float, y: float, z: float) -> float:
    return _NOISE[int(x + 1e5) & 15, int(y + 1e5) & 15, int(z + 1e5) & 15]
