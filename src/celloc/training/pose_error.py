"""One number for a model's poses on held-out frames, by which checkpoints are chosen and compared."""

from collections.abc import Sequence

import numpy as np

from celloc.arrays import Array
from celloc.limits import WRONG_DEGREES, WRONG_METRES
from celloc.training.trials import Answer

_METRES_PER_DEGREE = WRONG_METRES / WRONG_DEGREES
# Beyond this, one failure is as bad as another; below the least, true poses are no longer true.
_LEAST_METRES = 1e-3
_MOST_METRES = 3.0


def log_errors(answers: Sequence[Answer]) -> Array:
    """Of position and rotation together: a degree counts as much as 17 cm, as in the limits of a wrong pose."""
    errors = [np.hypot(each.metres, _METRES_PER_DEGREE * each.degrees) for each in answers]
    return np.log(np.clip(errors, _LEAST_METRES, _MOST_METRES))


def pose_error(answers: Sequence[Answer]) -> float:
    """The geometric mean, in metres. It is steadier than the median of a few dozen frames, and counts failures."""
    return float(np.exp(log_errors(answers).mean()))


def median_errors(answers: Sequence[Answer]) -> tuple[float, float]:
    """Metres and degrees."""
    metres, degrees = np.median([(each.metres, each.degrees) for each in answers], axis=0).tolist()
    return metres, degrees
