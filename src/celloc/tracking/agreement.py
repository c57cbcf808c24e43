"""Whether a sensor tells of the same motion as the events do."""

import numpy as np

from celloc.arrays import Array

_STRIKES_TO_SET_ASIDE = 3.0
_FORGIVEN_BY_AGREEMENT = 0.5
_MOST_STRIKES = 8.0
_PASSES_TO_BE_USED = 2
_SIGMAS = 4.0
_SHARE_OF_THE_MOTION = 0.4


class Agreement:
    """A sensor is set aside after a few contradictions, and taken back once it has agreed for a good while."""

    def __init__(self) -> None:
        self._strikes = 0.0
        self._passes = 0
        self.set_aside = False
        self.ever_set_aside = False

    @property
    def on_probation(self) -> bool:
        """Until it has been compared, it is used only where the events show nothing: it could spoil the comparison."""
        return self._passes < _PASSES_TO_BE_USED

    def record(self, *verdicts: bool | None) -> None:
        """One comparison, of one or more quantities."""
        if False in verdicts:
            self._strikes = min(self._strikes + 1, _MOST_STRIKES)
        else:
            self._passes += 1
            if True in verdicts:
                self._strikes = max(self._strikes - _FORGIVEN_BY_AGREEMENT, 0)
        if self._strikes >= _STRIKES_TO_SET_ASIDE:
            self.set_aside = self.ever_set_aside = True
        elif not self._strikes:
            self.set_aside = False


def agrees(claimed: Array, seen: Array, covariance: Array, tolerance: float) -> bool | None:
    """Whether two shifts or turns are grossly alike; None if they are too small to tell."""
    allowed = _SIGMAS * np.sqrt(np.linalg.eigvalsh(covariance)[-1]) + tolerance
    size = max(np.linalg.norm(claimed), np.linalg.norm(seen))
    if np.linalg.norm(claimed - seen) > allowed + _SHARE_OF_THE_MOTION * size:
        return False
    return True if size > allowed else None
