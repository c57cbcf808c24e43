"""The few numbers of each frame that are kept until a run ends."""

from collections import Counter

import numpy as np

from celloc.arrays import Array
from celloc.geometry.trajectory import Trajectory
from celloc.localizer import Estimate
from celloc.metrics import Score, error_vectors, score

ROW = np.dtype(
    [
        ("t_us", "i8"),
        ("status", "S9"),
        ("pose", "f8", (4, 4)),
        ("has_pose", "?"),
        ("position_covariance", "f4", (3, 3)),
        ("sigma", "f4", 2),
        ("solve_ms", "f4"),
        ("error", "f4", (2, 3)),
        ("true_position", "f8", 3),
    ]
)
"""Without an answer, `pose` is the guess. What is not known is NaN."""
_MAX_REASONS = 1000


class RunLog:
    def __init__(self, truth: Trajectory | None = None) -> None:
        self.truth = truth
        self.reasons: Counter[tuple[str, str]] = Counter()
        """How often each status and reason came."""
        self._rows = bytearray()

    def add(self, estimate: Estimate, T_map_guess: Array | None) -> None:
        row = np.zeros((), ROW)
        for name in ("pose", "position_covariance", "sigma", "error", "true_position"):
            row[name] = np.nan
        row["t_us"], row["status"], row["solve_ms"] = estimate.t_us, estimate.status, estimate.solve_ms
        if estimate.T_map_camera is not None and estimate.covariance is not None:
            row["pose"], row["has_pose"] = estimate.T_map_camera, True
            row["position_covariance"] = estimate.covariance[:3, :3]
            row["sigma"] = estimate.sigma_m, estimate.sigma_deg
        elif T_map_guess is not None:
            row["pose"] = T_map_guess
        if self.truth is not None and self.truth.covers(estimate.t_us):
            true_pose = self.truth.at(estimate.t_us)
            row["error"] = error_vectors([true_pose], [estimate.T_map_camera])[0]
            row["true_position"] = true_pose[:3, 3]
        self._rows += row.tobytes()
        reason = (estimate.status, estimate.reason)
        if not estimate.trusted and (reason in self.reasons or len(self.reasons) < _MAX_REASONS):
            self.reasons[reason] += 1

    def __len__(self) -> int:
        return len(self._rows) // ROW.itemsize

    def rows(self) -> Array:
        """One `ROW` for each frame, in the order in which they came."""
        return np.frombuffer(bytes(self._rows), ROW)

    def trusted(self) -> Trajectory:
        rows = self.rows()
        rows = rows[rows["status"] == b"ok"]
        rows = rows[np.argsort(rows["t_us"], kind="stable")]
        return Trajectory(rows["t_us"], rows["pose"])

    def score(self) -> Score | None:
        """Of the trusted poses, over the frames that the truth covers; the other frames count as misses."""
        rows = self.rows()
        rows = rows[~np.isnan(rows["true_position"][:, 0])]
        trusted = (rows["status"] == b"ok")[:, None, None]
        return score([np.where(trusted, rows["error"], np.inf)]) if len(rows) else None
