"""Thinning a mask to lines one pixel wide, by Zhang and Suen's rule.

OpenCV's is only in its contrib build, which cannot be installed beside the plain one that celloc needs.
"""

import numpy as np

from celloc.arrays import Array, compiled


def _removable() -> Array:
    """(2, 256): for each of the two passes and each ring of neighbours, clockwise from the top, as bits."""
    ring = np.arange(256)[:, None] >> np.arange(8) & 1
    top, right, bottom, left = ring[:, ::2].T
    count = ring.sum(axis=1)
    runs = (ring > np.roll(ring, 1, axis=1)).sum(axis=1)
    on_border = (count >= 2) & (count <= 6) & (runs == 1)
    return on_border & (np.array([right & bottom & (top | left), top & left & (right | bottom)]) == 0)


_REMOVABLE = _removable()


def skeleton(mask: Array) -> Array:
    padded = np.pad(mask.astype(np.uint8), 1)
    row = padded.shape[1]
    ring = np.array([-row, 1 - row, 1, row + 1, row, row - 1, -1, -row - 1])
    pending = np.flatnonzero(padded)
    _thin(padded.reshape(-1), pending, np.empty_like(pending), ring, _REMOVABLE)
    return padded[1:-1, 1:-1] > 0


@compiled
def _thin(image: Array, pending: Array, removed: Array, ring: Array, removable: Array) -> None:
    """Look only at the pixels whose surroundings changed: a value above 1 counts the passes that one still awaits."""
    count = len(pending)
    side = 0
    for pixel in pending:
        image[pixel] = 3
    while count:
        staying = leaving = 0
        for i in range(count):
            pixel = pending[i]
            pattern = 0
            for bit in range(8):
                pattern |= (image[pixel + ring[bit]] != 0) << bit
            if removable[side, pattern]:
                removed[leaving] = pixel
                leaving += 1
            else:
                image[pixel] = 1 if pattern == 255 else image[pixel] - 1
                pending[staying] = pixel
                staying += image[pixel] > 1
        for pixel in removed[:leaving]:
            image[pixel] = 0
        for pixel in removed[:leaving]:
            for step in ring:
                if image[pixel + step]:
                    if image[pixel + step] == 1:
                        pending[staying] = pixel + step
                        staying += 1
                    image[pixel + step] = 3
        count = staying
        side = 1 - side
