"""The checks that a `fast` pose must pass, in the order in which their reasons are given."""

from math import log

from celloc.methods.fast.degeneracy import MIN_VIEW_CHANGE
from celloc.methods.judge import WRONG_PLACE, Check, Judge, Regression

MIN_LEAD = 0.015
NEAR_MISS = "near_miss"

_FREE_DIRECTION = Check({"slide_clash": 1.0}, MIN_VIEW_CHANGE, "free_direction")
_REPEATED_STRUCTURE = Check({"jump_clash": 1.0}, MIN_VIEW_CHANGE, "repeated_structure")
_RIVAL = Check({"lead": 1.0}, MIN_LEAD, "rival")

# Fixed signs keep a fit in simulation sane on real data.
_SCORES = {"log_coarse_score": 1, "log_fine_score": 1, "peak": 1, "drop": 1, "support": 1, "wide_score": 1, "wide": 0}
_FIT = _SCORES | {"log_pull": -1, "log_enlargement": 1}
_PRECISION = _FIT | {"lead": 1, "log_shift": -1, "log_share_of_limits": -1, "log_disagreement": -1}
REGRESSIONS = (Regression(WRONG_PLACE, _FIT, 0.8, wrong_place_only=True), Regression(NEAR_MISS, _PRECISION, 0.8))


def judge_with(place: Check, near_miss: Check, sigma_scale: float = 1.0) -> Judge:
    return Judge((_FREE_DIRECTION, _REPEATED_STRUCTURE, place, _RIVAL, near_miss), sigma_scale)


# For a model that has not been calibrated.
CAUTIOUS_JUDGE = judge_with(
    Check({"peak": 1.0}, 5.5, WRONG_PLACE), Check({"log_fine_score": 1.0}, log(0.35), NEAR_MISS)
)
