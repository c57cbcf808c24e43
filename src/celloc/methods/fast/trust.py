"""The checks that a `fast` pose must pass, in the order in which their reasons are given."""

from math import log

from celloc.methods.judge import Check, Judge

MIN_LEAD = 0.015
MIN_CLASH = 0.06
WRONG_PLACE = (
    "the events do not match the map here: check the guess, the calibration and the clocks, or widen the search"
)
NEAR_MISS = "the match is too weak to rule out a near miss: more of the map's outlines must be in view, and moving"

_FREE_DIRECTION = Check(
    {"slide_clash": 1.0},
    MIN_CLASH,
    "the shapes in view leave a direction free, as in a corridor: use odometry, or turn toward corners and objects",
)
_REPEATED_STRUCTURE = Check(
    {"jump_clash": 1.0},
    MIN_CLASH,
    "the map looks the same a little further on, as in repeated structure: give a closer guess and initial error",
)
_RIVAL = Check({"lead": 1.0}, MIN_LEAD, "a second pose fits the events as well: give a closer guess and initial error")


def judge_with(place: Check, near_miss: Check, sigma_scale: float = 1.0) -> Judge:
    return Judge((_FREE_DIRECTION, _REPEATED_STRUCTURE, place, _RIVAL, near_miss), sigma_scale)


# For a model that has not been calibrated.
CAUTIOUS_JUDGE = judge_with(
    Check({"peak": 1.0}, 5.5, WRONG_PLACE), Check({"log_fine_score": 1.0}, log(0.35), NEAR_MISS)
)
