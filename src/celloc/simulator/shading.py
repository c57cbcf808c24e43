"""What a camera sees of a scene from one pose."""

from dataclasses import dataclass

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.simulator.raycast import Tracer, leaf_shade
from celloc.simulator.solids import CAMERA
from celloc.simulator.textures import VARIANTS, atlas, texture_at

_GRAIN_PER_METRE = 45


@dataclass(frozen=True)
class Lighting:
    source: Array
    """The position of the sun or of a lamp."""
    strength: float
    """Of that source, against ambient light of about 1."""
    sky: float
    dapple: float
    """Depth of the shadows of things out of view."""
    shadows: bool
    floor: float
    ceiling: float
    """Log brightness further than these from the median is flattened, as in deep shade and in glare."""
    blur_pixels: float

    @classmethod
    def random(cls, rng: np.random.Generator, indoors: bool) -> "Lighting":
        azimuth = rng.uniform(0, 2 * np.pi)
        elevation = rng.uniform(0.25, 1.3)
        sun = 3e3 * np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)])
        return cls(
            source=rng.uniform([-1.5, -1.5, 1.9], [1.5, 1.5, 2.2]) if indoors else sun,
            strength=0.4 * (6 if indoors else 18) ** rng.random(),
            sky=rng.uniform(1, 3.2) if rng.random() < 0.88 else rng.uniform(-3, 0),
            dapple=0.0 if indoors else max(0.0, rng.uniform(-1.2, 1)),
            shadows=rng.random() < 0.55,
            floor=rng.uniform(-4, -0.7),
            ceiling=rng.uniform(1, 4.5),
            blur_pixels=rng.uniform(0.4, 1.1),
        )


def photograph(
    tracer: Tracer, lighting: Lighting, camera: Camera, rays: Array, T_map_camera: Array
) -> tuple[Array, Array]:
    """Log brightness and inverse depth along the camera's (height, width, 3) rays."""
    origin = T_map_camera[:3, 3].astype(np.float32)
    directions = rays.reshape(-1, 3) @ T_map_camera[:3, :3].T.astype(np.float32)
    depth, hits = tracer.cast(origin, directions, CAMERA)
    ambient = np.empty_like(depth)
    direct = np.empty_like(depth)
    towards = np.empty_like(directions)
    surface = origin + directions * (depth[:, None] - np.float32(0.01))
    light = (*map(float, lighting.source), lighting.strength, lighting.sky, lighting.dapple)
    _shade(ambient, direct, towards, surface, directions, depth, hits, tracer.solids, atlas(), light, 1 / camera.fx)
    if lighting.shadows:
        lit = np.flatnonzero(direct > 0.1 * ambient)
        blocked_at, _ = tracer.cast(surface[lit], towards[lit], CAMERA)
        direct[lit[blocked_at < np.linalg.norm(lighting.source - surface[lit], axis=1)]] = 0

    shape = rays.shape[:2]
    brightness = (ambient + direct).reshape(shape)
    brightness = np.minimum(brightness / np.median(brightness[::8, ::8]), np.float32(np.exp(lighting.ceiling)))
    brightness = cv2.GaussianBlur(
        np.sqrt(brightness + np.float32(np.exp(lighting.floor))), (5, 5), lighting.blur_pixels
    )
    return 2 * np.log(brightness), (1 / depth).reshape(shape)


@compiled
def _shade(
    ambient: Array,
    direct: Array,
    towards: Array,
    surface: Array,
    directions: Array,
    depth: Array,
    hits: Array,
    solids: Array,
    images: Array,
    light: tuple,
    pixel_angle: float,
) -> None:
    """Brightness under ambient light and under the source, and the direction of the source."""
    strength = light[3]
    sky = light[4]
    dapple = light[5]
    for i in range(len(hits)):
        dx, dy, dz = directions[i, 0], directions[i, 1], directions[i, 2]
        if hits[i] < 0:
            clouds = texture_at(images, 0, 40.0 * (dx + dy), 90.0 * dz, 0.0)
            ambient[i] = np.exp(sky + 0.15 * clouds)
            direct[i] = 0
            continue
        solid = solids[hits[i]]
        x, y, z = surface[i, 0] + 0.01 * dx, surface[i, 1] + 0.01 * dy, surface[i, 2] + 0.01 * dz
        nx, ny, nz, s, t = _normal_and_coordinates(solid, x, y, z)
        facing = (nx * dx + ny * dy + nz * dz) / np.sqrt(dx * dx + dy * dy + dz * dz)
        footprint = depth[i] * pixel_angle / np.sqrt(max(0.02, abs(facing)))
        albedo = solid["albedo"] + _pattern(solid, images, (x, y, z), s, t, footprint)
        if solid["gloss"] > 0:
            mirrored = (dx + dy) - 2 * facing * (nx + ny), dz - 2 * facing * nz
            scenery = texture_at(
                images, VARIANTS + solid["texture"] % VARIANTS, 50 * mirrored[0], 90 * mirrored[1], 0.0
            )
            albedo += solid["gloss"] * (1.5 * scenery + 1.5 * min(1.0, max(0.0, 8 * mirrored[1] - 1)))
        lx, ly, lz = light[0] - x, light[1] - y, light[2] - z
        inverse = 1 / np.sqrt(lx * lx + ly * ly + lz * lz)
        towards[i, 0] = lx * inverse
        towards[i, 1] = ly * inverse
        towards[i, 2] = lz * inverse
        lit = strength * max(0.0, nx * lx + ny * ly + nz * lz) * inverse
        if dapple > 0:
            overhead = texture_at(images, VARIANTS + 1, 9 * (x + 0.5 * z), 9 * (y + 0.3 * z), 9 * footprint)
            lit *= 1 - dapple * min(1.0, max(0.0, 1.5 * overhead + 0.3))
        reflectance = np.exp(albedo)
        ambient[i] = reflectance * (0.65 + 0.3 * nz + 0.1 * nx)
        direct[i] = reflectance * lit


@compiled
def surface_properties(
    patterns: Array,
    facings: Array,
    points: Array,
    directions: Array,
    hits: Array,
    solids: Array,
    images: Array,
    footprint: float,
) -> None:
    """Where unit rays hit: the pattern's log reflectance, averaged over a footprint in metres, and the cosine."""
    for i in range(len(hits)):
        solid = solids[hits[i]]
        point = points[i, 0], points[i, 1], points[i, 2]
        nx, ny, nz, s, t = _normal_and_coordinates(solid, *point)
        patterns[i] = _pattern(solid, images, point, s, t, footprint)
        facings[i] = abs(nx * directions[i, 0] + ny * directions[i, 1] + nz * directions[i, 2])


@compiled
def _pattern(solid: np.void, images: Array, point: tuple, s: float, t: float, footprint: float) -> float:
    """What grain, leaves or print add to the solid's log reflectance at a point, whose place in the texture is s, t."""
    x, y, z = point
    scale = float(solid["texels_per_metre"])
    # Each material starts elsewhere in the texture.
    shift = 977.0 * solid["albedo"]
    grain = solid["grain"] * texture_at(
        images,
        solid["texture"] % VARIANTS,
        _GRAIN_PER_METRE * s + shift,
        _GRAIN_PER_METRE * t,
        _GRAIN_PER_METRE * footprint,
    )
    if solid["gaps"] > 0:
        leaves = 2 * (leaf_shade(scale * x, scale * y, scale * z) - 0.5) / (1 + scale * footprint)
        boughs = leaf_shade(2 * x, 2 * y, 2 * z) - 0.5
        return grain + solid["contrast"] * (leaves + boughs)
    printed = texture_at(images, solid["texture"], scale * s + shift, scale * t + shift, scale * footprint)
    return grain + solid["contrast"] * printed


@compiled
def _normal_and_coordinates(solid: np.void, x: float, y: float, z: float) -> tuple[float, float, float, float, float]:
    """The outward normal at a point of the surface, and that point's place in the texture, in metres."""
    axes = solid["axes"]
    half = solid["half"]
    shape = solid["shape"]
    x, y, z = x - solid["centre"][0], y - solid["centre"][1], z - solid["centre"][2]
    a = axes[0, 0] * x + axes[0, 1] * y + axes[0, 2] * z
    b = axes[1, 0] * x + axes[1, 1] * y + axes[1, 2] * z
    c = axes[2, 0] * x + axes[2, 1] * y + axes[2, 2] * z
    to_a, to_b, to_c = half[0] - abs(a), half[1] - abs(b), half[2] - abs(c)
    to_face = min(to_a, min(to_b, to_c))
    if shape[0] == 0 or to_face < 1e-3:
        na = a if to_a == to_face else 0.0
        nb = b if to_b == to_face else 0.0
        nc = c if to_c == to_face else 0.0
    else:
        na, nb = shape[0] * a / half[0] ** 2, shape[1] * b / half[1] ** 2
        nc = (shape[2] * c / half[2] + shape[3] / 2) / half[2]
    inverse = 1 / np.sqrt(na * na + nb * nb + nc * nc + 1e-20)
    s, t = (b, a) if abs(nc) > max(abs(na), abs(nb)) else (b, c) if abs(na) > abs(nb) else (a, c)
    nx = (axes[0, 0] * na + axes[1, 0] * nb + axes[2, 0] * nc) * inverse
    ny = (axes[0, 1] * na + axes[1, 1] * nb + axes[2, 1] * nc) * inverse
    nz = (axes[0, 2] * na + axes[1, 2] * nb + axes[2, 2] * nc) * inverse
    return nx, ny, nz, s, t
