"""How far off a guess may be by default, and how far off a pose must be to count as wrong."""

DEFAULT_INIT_ERROR = (0.5, 5.0)
"""Metres and degrees, on each axis."""
DEFAULT_POSITION_ERROR = (5.0, 180.0)
"""For a position alone."""

WRONG_METRES = 0.5
WRONG_METRES_INDOORS = 0.15
WRONG_DEGREES = 3.0
_WRONG_SHARE_OF_DEPTH = 0.04

MAX_RADIANS_A_SECOND = 40
"""Above the range of common gyroscopes."""

TRUST_SIGMAS = 3.0
"""A trusted pose is this many standard deviations from being wrong, along its worst axis."""


def wrong_metres(depth: float) -> float:
    """The error in position that makes a pose wrong among things this far away: 15 cm in a room, 50 cm outdoors."""
    return min(max(_WRONG_SHARE_OF_DEPTH * depth, WRONG_METRES_INDOORS), WRONG_METRES)


def is_wrong(metres: float, degrees: float, limit_metres: float = WRONG_METRES) -> bool:
    return bool(metres > limit_metres or degrees > WRONG_DEGREES)
