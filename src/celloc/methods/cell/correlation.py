"""Looking up the event features around where each depth pixel is thought to land."""

import torch
from torch import Tensor
from torch.nn import functional

from celloc.methods.cell.encoders import Features

_LEVELS = 4
_RADIUS = 4
LOOKUP_CHANNELS = _LEVELS * (2 * _RADIUS + 1) ** 2


class Correlation:
    """The similarity of all pairs of pixels, at four scales of the event image."""

    def __init__(self, features: Features) -> None:
        _, channels, height, width = features.depth.shape
        queries = features.depth.flatten(2).mT @ features.event_layer / channels**0.5
        self._event_features = features.events.float().contiguous()
        self._volumes = []
        for level in range(_LEVELS):
            pooled = functional.avg_pool2d(features.events, 2**level)
            self._volumes.append((queries @ pooled.flatten(2)).float().view(-1, 1, *pooled.shape[2:]))
        like = self._event_features
        self._pixels = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1).to(like)
        self._pixels = self._pixels.view(height, width, 2)
        self._window = torch.cartesian_prod(*[torch.arange(-_RADIUS, _RADIUS + 1)] * 2).to(like)

    def lookup(self, flow: Tensor) -> Tensor:
        """(B, 324, h, w): a 9x9 window on each scale."""
        places = self._places(flow)
        centres = places.reshape(-1, 1, 1, 2)
        windows = [_sample(volume, centres / 2**level, self._window) for level, volume in enumerate(self._volumes)]
        return torch.cat(windows, dim=-1).view(*places.shape[:3], -1).permute(0, 3, 1, 2)

    def warped_events(self, flow: Tensor) -> Tensor:
        """The event features where the flow points; 0 where their ones show that to be partly outside the image."""
        warped = _sample(self._event_features, self._places(flow))
        return warped * (warped[:, -1:] >= 0.9999)

    def _places(self, flow: Tensor) -> Tensor:
        return self._pixels + flow.permute(0, 2, 3, 1)


def _sample(image: Tensor, places: Tensor, offsets: Tensor | float = 0.0) -> Tensor:
    """Bilinear samples at (x, y) in pixels. Scaling by the size, not size - 1, works on a level of one pixel too."""
    scale = 2 / places.new_tensor([image.shape[3], image.shape[2]])
    return functional.grid_sample(image, ((places + 0.5) * scale - 1) + offsets * scale, align_corners=False)
