"""What defines a `fast` model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FastSettings:
    channels: tuple[int, int, int, int] = (16, 32, 48, 80)
    """Widths of the encoders at strides 2, 4, 8 and 16. The first two are also the lengths of the descriptors."""
    max_pixels: int = 640 * 480
    """Larger sensors are scaled down to this."""
    min_pixels: int = 400 * 300
    """Smaller sensors are scaled up toward this."""
    crop: tuple[int, int] = (256, 144)
    """Width and height of a training image; multiples of 16."""
    learning_rate: float = 5e-3
