"""Maps whose coordinates cannot be used, whatever their format."""

from collections.abc import Iterator

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError

IN_DEGREES = "Its coordinates are longitude and latitude. Project it to metres, such as UTM, and save it as LAS."
# Float32 takes steps of 6 cm from 524 km on. MGRS, which ends at 100 km, keeps 8 mm.
_FAR_METRES = 1 << 19
_COARSE_METRES = 0.05
_TOLERANCE = 0.01
_SAMPLE = 50_000
# Fewer points than this show neither steps nor a shape.
_LEAST_POINTS = 100
_LEAST_STEPS = 5
# A site in degrees is a sliver: a fraction of a unit across, and metres high.
_MOST_DEGREES = 360
_WIDEST_DEGREES = 0.2
_SLENDER = 50


def checked(chunks: Iterator[Array]) -> Iterator[Array]:
    """The same chunks; but a map that was rounded to coarse steps, or is in degrees, is refused."""
    samples = []
    for chunk in chunks:
        sample = chunk[:: len(chunk) // _SAMPLE + 1, :3]
        sample = sample[np.isfinite(sample).all(axis=1)]
        if len(sample) >= _LEAST_POINTS:
            _check_steps(sample)
            samples += [sample.min(axis=0), sample.max(axis=0)]
        yield chunk
    if samples:
        _check_metres(np.array(samples))


def _check_steps(points: Array) -> None:
    """The values are looked at, not their type: saving a rounded map as doubles or as text restores nothing."""
    distances = np.abs(np.median(points, axis=0))
    far = int(distances.argmax())
    if distances[far] < _FAR_METRES:
        return
    steps = [_lattice_step(column) for column in points.T]
    # Rounding is coarser the farther an axis is out. The same step along x and y is a grid that someone chose.
    is_grid = np.isclose(steps[0], steps[1], rtol=_TOLERANCE) and steps[2] < steps[0] * (1 + _TOLERANCE)
    float32_step = np.spacing(np.float32(min(distances[far], np.finfo(np.float32).max / 2)))
    if steps[far] > _COARSE_METRES and (steps[far] == float32_step or not is_grid):
        raise InputError(
            f"Its {'xyz'[far]} coordinates, near {distances[far]:,.0f}, come in steps of {steps[far]:.2g} m: they were "
            "rounded, as float32 does so far from the origin. Export the map again from its source, as LAS, as "
            "doubles, or relative to a nearby origin."
        )


def _lattice_step(values: Array) -> float:
    """The step between neighbouring values, if most of them are shared by several points; else 0."""
    distinct = np.unique(values)
    if not _LEAST_STEPS < len(distinct) < len(values) / 2:
        return 0.0
    gaps = np.diff(distinct)
    return float(gaps.min()) if np.median(gaps) < 2 * gaps.min() * (1 - _TOLERANCE) else 0.0


def _check_metres(corners: Array) -> None:
    if np.abs(corners[:, :2]).max() > _MOST_DEGREES:
        return
    *across, height = np.ptp(corners, axis=0)
    if 0 < max(across) < _WIDEST_DEGREES and height > max(1, _SLENDER * max(across)):
        raise InputError(IN_DEGREES)
