"""The frames that the report shows, drawn as the run goes so that no events need be kept."""

import base64
from dataclasses import dataclass

import cv2

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.localizer import Estimate
from celloc.maps.point_map import PointMap
from celloc.report.pictures import map_over_events, weights_over_events
from celloc.report.sampling import Allowance, EvenSample

# 2 kinds x 28 frames x 3 pictures x 70 kB, a third more as text: under 16 MB.
_FRAMES_OF_A_KIND = 28
_MAX_PICTURE_BYTES = 70_000
_SHARE_OF_RUN = 0.04


@dataclass(frozen=True)
class Shot:
    """One frame's pictures, as data addresses."""

    row: int
    reason: str
    before: str
    after: str | None
    weights: str | None


class Album:
    """Trusted and untrusted frames are sampled apart, so that a rare kind is shown too."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._samples = {trusted: EvenSample[Shot](_FRAMES_OF_A_KIND) for trusted in (True, False)}
        self._allowance = Allowance(_SHARE_OF_RUN)

    def offer(self, row: int, estimate: Estimate, events: Events, T_map_guess: Array, point_map: PointMap) -> None:
        sample = self._samples[estimate.trusted]
        if sample.wants_next() and (self._allowance.covers() or not sample.items):
            with self._allowance.spending():
                sample.keep(self._shot(row, estimate, events, T_map_guess, point_map))

    def shots(self) -> list[Shot]:
        return [shot for sample in self._samples.values() for shot in sample.items]

    def _shot(self, row: int, estimate: Estimate, events: Events, T_map_guess: Array, point_map: PointMap) -> Shot:
        before, after, weights = jpeg_address(map_over_events(events, point_map, self._camera, T_map_guess)), None, None
        if estimate.T_map_camera is not None:
            after = jpeg_address(map_over_events(events, point_map, self._camera, estimate.T_map_camera))
            if estimate.matches is not None:
                weights = jpeg_address(
                    weights_over_events(events, estimate.matches, self._camera, estimate.T_map_camera)
                )
        return Shot(row, estimate.reason, before, after, weights)


def jpeg_address(picture: Array, max_bytes: int = _MAX_PICTURE_BYTES) -> str:
    """A data address for a page. Noise compresses badly, so a noisy picture is shrunk until it fits."""
    while len(data := cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 70])[1]) > max_bytes:
        picture = cv2.resize(picture, None, fx=0.85, fy=0.85, interpolation=cv2.INTER_AREA)
    return "data:image/jpeg;base64," + base64.b64encode(data.tobytes()).decode()
