"""Patterns of log brightness that the camera sees and the map does not."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from celloc.arrays import Array, compiled

SIZE = 256
VARIANTS = 12
_MIP_LEVELS = 7


def _noise(rng: np.random.Generator, roughness: float, stretch: float = 1.0) -> Array:
    """Tileable noise of unit variance, whose spectrum falls with this power of the frequency."""
    frequency = np.hypot(np.fft.fftfreq(SIZE)[:, None] * stretch, np.fft.rfftfreq(SIZE)) + 2 / SIZE
    image = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((SIZE, SIZE))) / frequency**roughness)
    return (image - image.mean()) / image.std()


def _grain(rng: np.random.Generator) -> Array:
    return 0.5 * _noise(rng, rng.uniform(0.7, 1.5), rng.choice([1, 1, 1, 6]))


def _stains(rng: np.random.Generator) -> Array:
    return np.clip((_noise(rng, rng.uniform(1.4, 2.2)) - rng.uniform(0, 1.2)) * rng.uniform(2, 12), 0, 1)


def _stripes(rng: np.random.Generator) -> Array:
    widths = rng.integers(1, 14, SIZE) if rng.random() < 0.5 else np.resize([rng.integers(1, 8), 12], SIZE)
    shades = rng.random(SIZE) * rng.uniform(0, 0.8) + np.arange(SIZE) % 2 * 0.7
    return np.tile(np.repeat(shades, widths)[:SIZE], (SIZE, 1))


def _tiles(rng: np.random.Generator) -> Array:
    width, height = rng.choice([16, 32, 64], 2)
    y, x = np.mgrid[:SIZE, :SIZE]
    x = (x + rng.integers(2) * (y // height % 2) * width // 2) % SIZE
    joint = np.minimum(x % width, y % height) < rng.integers(1, 3)
    return rng.random((16, 16))[y // height, x // width] * rng.uniform(0.1, 0.8) - np.where(
        joint, rng.uniform(0.3, 1), 0
    )


def _windows(rng: np.random.Generator) -> Array:
    image = np.zeros((SIZE, SIZE))
    width = rng.integers(14, 56)
    height = rng.integers(22, 50)
    frame = rng.integers(1, 4)
    for top in range(6, SIZE, 64):
        image[top - 6 : top - 3] = rng.uniform(-0.4, 0.4)
        for left in range(4, SIZE, 64):
            image[top : top + height, left : left + width] = 0.4
            pane = image[top + frame : top + height - frame, left + frame : left + width - frame]
            pane[:] = rng.uniform(-1.3, -0.3)
            pane[:, pane.shape[1] // 2] = pane[pane.shape[0] // 3] = 0.3
    return image


def _print(rng: np.random.Generator) -> Array:
    """Labels, posters and panels."""
    image = np.full((SIZE, SIZE), 128, np.uint8)
    for _ in range(int(4 * 25 ** rng.random())):
        x, y, shade, kind = (int(value) for value in rng.integers(0, SIZE, 4))
        width, height = (int(4 * 20 ** rng.random()) for _ in range(2))
        if kind < 150:
            cv2.rectangle(image, (x, y), (x + width, y + height), shade, -1 if kind < 110 else 1 + kind % 2)
        elif kind < 200:
            cv2.ellipse(image, (x, y), (width // 2, height // 2), kind * 7, 0, 360, shade, -1, cv2.LINE_AA)
        else:
            word = "".join(map(chr, rng.integers(65, 91, 5)))
            cv2.putText(image, word, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.3 + height / 80, shade, 1, cv2.LINE_AA)
    return image / 128.0


_PAINTERS: dict[str, Callable[[np.random.Generator], Array]] = {
    "grain": _grain,
    "stains": _stains,
    "stripes": _stripes,
    "tiles": _tiles,
    "windows": _windows,
    "print": _print,
}
PATTERNS = tuple(_PAINTERS)


@cache
def atlas() -> Array:
    """(patterns x variants, SIZE, 2 SIZE): each tileable image, with its ever smaller copies to its right."""
    rng = np.random.default_rng(0)
    images = np.zeros((len(PATTERNS) * VARIANTS, SIZE, 2 * SIZE), np.float32)
    for index, strip in enumerate(images):
        image = _PAINTERS[PATTERNS[index // VARIANTS]](rng)
        for level in range(_MIP_LEVELS):
            size = SIZE >> level
            smaller = cv2.resize(image - image.mean(), (size, size), interpolation=cv2.INTER_AREA)
            strip[:size, 2 * (SIZE - size) : 2 * SIZE - size] = smaller
    return images


@compiled
def texture_at(images: Array, index: int, s: float, t: float, footprint: float) -> float:
    """The pattern at (s, t), averaged over about `footprint`; all three are in texels."""
    level = 0
    while footprint > 1.4 * (1 << level) and level < _MIP_LEVELS - 1:
        level += 1
    size = SIZE >> level
    s, t = s / (1 << level) + 1e6, t / (1 << level) + 1e6
    x, y = int(s), int(t)
    s, t = s - x, t - y
    left = 2 * (SIZE - size) + (x & size - 1)
    right = 2 * (SIZE - size) + (x + 1 & size - 1)
    top, bottom = y & size - 1, y + 1 & size - 1
    upper = images[index, top, left] * (1 - s) + images[index, top, right] * s
    return upper * (1 - t) + (images[index, bottom, left] * (1 - s) + images[index, bottom, right] * s) * t
