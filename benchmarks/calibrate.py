"""Fit a `fast` model's covariance and judge to its own successes and failures in simulation, and save it with them.

python benchmarks/calibrate.py --model run/last.safetensors --out calibrated.safetensors --cache /tmp/celloc
"""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import tyro
from scipy.optimize import minimize
from validation_set import validation_queries

from celloc.geometry.poses import change_between
from celloc.limits import WRONG_DEGREES
from celloc.methods.base import Method
from celloc.methods.checkpoint import load_model, load_trainable, save_model
from celloc.methods.fast.settings import CovarianceSettings
from celloc.methods.fast.solution import limits_evidence
from celloc.methods.fast.trust import CAUTIOUS_JUDGE
from celloc.methods.fast.uncertainty import covariance_of
from celloc.progress import progress
from celloc.training.trials import ORDINARY, TRACKING, Answer, Query, answer
from celloc.training.trust import SIMULATED_SIGMA_MARGIN, fit_judge

# The bounds of each fitted setting. In these scenes little has moved, so the likelihood alone would not allow for the
# loss of an object. Nor do their calibrations err, so the error that all points have in common is not fitted.
BOUNDS = {
    "hessian_share": (1e-4, 1),
    "object_share": (1e-3, 1),
    "scatter_share": (1e-3, 10),
    "shift_share": (1e-3, 1),
    "disagreement_share": (1e-2, 1),
    "weakness_power": (0.1, 1.5),
}
STUDENT_DEGREES_OF_FREEDOM = 6
# Answers further off than this many times the limits are at another place, which is the judge's business.
NEAR_IN_LIMITS = 3
# `train --from` takes a checkpoint's settings, and the rate that trained a model would undo much of it in a short run.
FINE_TUNING_RATE = 5e-4


class Trial(NamedTuple):
    answer: Answer
    terms: dict[str, np.ndarray]
    error: np.ndarray

    def covariance(self, settings: CovarianceSettings) -> np.ndarray:
        return covariance_of(self.terms, self.answer.estimate.evidence, settings)

    def answer_under(self, settings: CovarianceSettings) -> Answer:
        estimate, covariance = self.answer.estimate, self.covariance(settings)
        evidence = estimate.evidence | limits_evidence(covariance, estimate.depth_m)
        return replace(self.answer, estimate=replace(estimate, covariance=covariance, evidence=evidence))

    @property
    def near(self) -> bool:
        limits = max(self.answer.metres / self.answer.limit_metres, self.answer.degrees / WRONG_DEGREES)
        return self.answer.kind in (ORDINARY, TRACKING) and limits < NEAR_IN_LIMITS


def trial(query: Query, method: Method) -> Trial | None:
    """None if there was no pose."""
    solutions = []

    def recorded(*arguments):
        solutions.append(type(method).estimate(method, *arguments))
        return solutions[-1]

    with patch.object(method, "estimate", recorded):
        found = answer(query, method)
    if not solutions:
        return None
    return Trial(found, solutions[0].terms, change_between(solutions[0].T_map_camera, query.sample.T_map_camera))


def fit_covariance(trials: list[Trial]) -> CovarianceSettings:
    """By the likelihood of the errors under Student's t, so that a few gross ones do not decide."""
    near = [each for each in trials if each.near]
    errors = np.array([each.error for each in near])

    def settings(logs: np.ndarray) -> CovarianceSettings:
        return CovarianceSettings(**dict(zip(BOUNDS, np.exp(logs).tolist(), strict=True)))

    def cost(logs: np.ndarray) -> float:
        shares = settings(logs)
        covariances = np.array([each.covariance(shares) for each in near])
        squares = np.einsum("ni,nij,nj->n", errors, np.linalg.inv(covariances), errors)
        misfits = (STUDENT_DEGREES_OF_FREEDOM + 6) * np.log1p(squares / STUDENT_DEGREES_OF_FREEDOM)
        return float(np.mean(np.linalg.slogdet(covariances)[1] + misfits))

    bounds = np.log(list(BOUNDS.values()))
    return settings(minimize(cost, bounds.mean(axis=1), bounds=bounds, tol=1e-6).x)


def save_calibrated(model: str, trials: list[Trial], out: Path) -> None:
    method = load_trainable(model)
    covariance = fit_covariance(trials)
    method.settings = replace(method.settings, covariance=covariance, learning_rate=FINE_TUNING_RATE)
    method.judge = CAUTIOUS_JUDGE
    answers = [each.answer_under(covariance) for each in trials]
    method.judge = fit_judge(method, answers, SIMULATED_SIGMA_MARGIN, afresh=True)
    save_model(method, out)


def main(model: str, out: Path, cache: Path, places: int = 48, seed: int = 1) -> None:
    method = load_model(model)
    queries = progress(validation_queries(places, seed, cache), "Solving")
    save_calibrated(model, [found for query in queries if (found := trial(query, method))], out)
    print(f"Saved {out}. Measure it on other places with benchmarks/trust.py.")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
