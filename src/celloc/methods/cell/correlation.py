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
        channels = features.depth.shape[1]
        queries = features.depth.flatten(2).mT @ features.event_layer / channels**0.5
        self._event_features = features.events.float().contiguous()
        self.volumes = []
        for level in range(_LEVELS):
            pooled = functional.avg_pool2d(features.events, 2**level)
            self.volumes.append((queries @ pooled.flatten(2)).float().view(-1, 1, *pooled.shape[2:]))
        self._window = torch.cartesian_prod(*[torch.arange(-_RADIUS, _RADIUS + 1)] * 2).to(self._event_features)

    def lookup(self, flow: Tensor) -> Tensor:
        """(B, 324, h, w): a 9x9 window on each scale."""
        places = landing_places(flow)
        centres = places.reshape(-1, 1, 1, 2)
        windows = [sample_at(volume, centres / 2**level, self._window) for level, volume in enumerate(self.volumes)]
        return torch.cat(windows, dim=-1).view(*places.shape[:3], -1).permute(0, 3, 1, 2)

    def warped_events(self, flow: Tensor) -> Tensor:
        """The event features where the flow points; 0 where their ones show that to be partly outside the image."""
        warped = sample_at(self._event_features, landing_places(flow))
        return warped * (warped[:, -1:] >= 0.9999)


def landing_places(flow: Tensor) -> Tensor:
    """A (B, 2, h, w) flow to the (B, h, w, 2) x and y at which it ends."""
    pixels = torch.meshgrid(*(torch.arange(side, device=flow.device) for side in flow.shape[:1:-1]), indexing="xy")
    return torch.stack(pixels, dim=-1) + flow.permute(0, 2, 3, 1)


def sample_at(image: Tensor, places: Tensor, offsets: Tensor | float = 0.0, padding: str = "zeros") -> Tensor:
    """Bilinear samples at (x, y) in pixels. Scaling by the size, not size - 1, works on a level of one pixel too."""
    scale = 2 / places.new_tensor([image.shape[3], image.shape[2]])
    grid = ((places + 0.5) * scale - 1) + offsets * scale
    return functional.grid_sample(image, grid, padding_mode=padding, align_corners=False)
