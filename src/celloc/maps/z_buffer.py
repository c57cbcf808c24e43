"""An image that keeps the nearest of the points that fall on each pixel."""

import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera

_PIECE = 1024
# A pixel is one word, so that a minimum chooses all of it: from the top, the bits of the depth, the spacing in these
# steps, and a byte of intensity.
_SPACING_STEP_METRES = 1e-5
_EMPTY = np.iinfo(np.uint64).max


class ZBuffer:
    def __init__(self, view: Camera, R_map_camera: Array, near: float, far: float) -> None:
        matrix = np.array([[view.fx, 0, view.cx + 0.5], [0, view.fy, view.cy + 0.5], [0, 0, 1]])
        self._to_pixels = matrix @ R_map_camera.T
        self._depths = float(near), float(far)
        self._words = np.full((view.height, view.width), _EMPTY, np.uint64)

    def draw(
        self, points: Array, intensity: Array, left_out: Array, spans: Array, offsets: Array, spacing: Array
    ) -> None:
        """Each span of the points is a tile, with its origin's offset from the camera, and its spacing.

        `intensity` and `left_out` have an entry for each point, or none at all.
        """
        shifts = (offsets @ self._to_pixels.T).astype(np.float32)
        tags = (spacing / _SPACING_STEP_METRES).astype(np.uint32) << 8
        to_pixels = self._to_pixels.astype(np.float32)
        _draw(self._words, points.ravel(), intensity, left_out, spans, shifts, tags, to_pixels, *self._depths)

    def images(self) -> tuple[Array, Array, Array]:
        """The depth, spacing and intensity of each pixel's point; 0 where there is none."""
        depth, spacing = np.empty((2, *self._words.shape), np.float32)
        intensity = np.empty(self._words.shape, np.uint8)
        _unpack(self._words.ravel(), depth.ravel().view(np.uint32), spacing.ravel(), intensity.ravel())
        return depth, spacing, intensity


@compiled
def _draw(
    words: Array,
    coordinates: Array,
    intensity: Array,
    left_out: Array,
    spans: Array,
    shifts: Array,
    tags: Array,
    m: Array,
    near: float,
    far: float,
) -> None:
    """Two loops over each piece of a tile: the first, without look-ups, runs on vector instructions."""
    height, width = np.float32(words.shape[0]), np.float32(words.shape[1])
    stride = np.int32(words.shape[1])
    flat = words.reshape(-1)
    pixels = np.empty(_PIECE, np.int32)
    depths = np.empty(_PIECE, np.float32)
    depth_bits = depths.view(np.uint32)
    no_intensity = np.zeros(_PIECE, np.uint8)
    zero = np.float32(0)
    nearest, furthest = np.float32(near), np.float32(far)
    (ua, ub, uc) = m[0]
    (va, vb, vc) = m[1]
    (za, zb, zc) = m[2]
    for tile in range(len(spans)):
        shift_u, shift_v, shift_z = shifts[tile, 0], shifts[tile, 1], shifts[tile, 2]
        tag = np.uint64(tags[tile])
        for start in range(spans[tile, 0], spans[tile, 1], _PIECE):
            count = min(_PIECE, spans[tile, 1] - start)
            piece = coordinates[3 * start :]
            shades = intensity[start:] if len(intensity) else no_intensity
            for i in range(count):
                a, b, c = piece[3 * i], piece[3 * i + 1], piece[3 * i + 2]
                z = za * a + zb * b + zc * c + shift_z
                u, v = (ua * a + ub * b + uc * c + shift_u) / z, (va * a + vb * b + vc * c + shift_v) / z
                seen = (z > nearest) & (z < furthest) & (u >= zero) & (u < width) & (v >= zero) & (v < height)
                pixel = np.int32(v if seen else zero) * stride + np.int32(u if seen else zero)
                pixels[i] = pixel if seen else np.int32(-1)
                depths[i] = z
            if len(left_out):
                for i in range(count):
                    pixels[i] = np.int32(-1) if left_out[start + i] else pixels[i]
            for i in range(count):
                if pixels[i] >= 0:
                    at = np.uint32(pixels[i])
                    flat[at] = min(flat[at], np.uint64(depth_bits[i]) << np.uint64(32) | tag | np.uint64(shades[i]))


@compiled
def _unpack(words: Array, depth_bits: Array, spacings: Array, shades: Array) -> None:
    for i in range(len(words)):
        word = words[i] if words[i] != np.uint64(_EMPTY) else np.uint64(0)
        depth_bits[i] = np.uint32(word >> np.uint64(32))
        spacings[i] = np.float32(np.int32(np.uint32(word) >> np.uint32(8))) * np.float32(_SPACING_STEP_METRES)
        shades[i] = np.uint8(word)
