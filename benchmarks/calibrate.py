"""Fit a `fast` model's judge to its own successes and failures in simulation, and save the model with it.

python benchmarks/calibrate.py --model run/last.safetensors --out calibrated.safetensors --cache /tmp/celloc
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit
from validation_set import NO_RIGHT_ANSWER, Answer, answer, validation_queries

from celloc.methods.checkpoint import load_trainable, save_model
from celloc.methods.fast.trust import CAUTIOUS_JUDGE, NEAR_MISS, judge_with
from celloc.methods.judge import WRONG_PLACE, Check, Judge
from celloc.progress import progress

# Each may count only for a pose (1), only against it (-1), or either way (0): that keeps a fit sane on real data.
SCORES = {"log_coarse_score": 1, "log_fine_score": 1, "peak": 1, "drop": 1, "support": 1, "wide_score": 1, "wide": 0}
MATCH = SCORES | {"log_pull": -1}
PRECISION = MATCH | {"lead": 1, "log_shift": -1, "log_looseness": -1, "log_disagreement": -1}
RIGHT_PLACE_CHANCE, RIGHT_POSE_CHANCE = 0.6, 0.9
# Real calibrations and maps have errors that simulated ones lack, so sigma errs on the long side.
SIGMA_OVER_MEDIAN_ERROR = 1.7
# `train --from` takes a checkpoint's settings, and the rate that trained a model would undo much of it in a short run.
FINE_TUNING_RATE = 1e-3


def fit_check(answers: list[Answer], signs: dict[str, int], chance: float, reason: str) -> Check:
    """Logistic regression: the check passes where the pose is right with at least this chance."""
    evidence = np.array([[each.estimate.evidence[name] for name in signs] for each in answers])
    mean, spread = evidence.mean(axis=0), evidence.std(axis=0) + 1e-9
    side = np.where([each.wrong for each in answers], -1, 1)
    rows = side[:, None] * np.column_stack([(evidence - mean) / spread, np.ones(len(side))])

    def cost(w: np.ndarray) -> tuple[float, np.ndarray]:
        return -log_expit(rows @ w).sum() + w @ w / 2, w - expit(-rows @ w) @ rows

    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in (*signs.values(), 0)]
    *fitted, bias = minimize(cost, np.zeros(rows.shape[1]), jac=True, bounds=bounds).x
    weights = fitted / spread
    return Check(dict(zip(signs, weights.tolist(), strict=True)), float(logit(chance) - bias + weights @ mean), reason)


def fit_judge(answers: list[Answer]) -> Judge:
    solved = [each for each in answers if each.estimate.evidence]
    clear = [each for each in solved if each.kind in NO_RIGHT_ANSWER or not each.wrong]
    place = fit_check(clear, MATCH, RIGHT_PLACE_CHANCE, WRONG_PLACE)
    near_miss = fit_check(solved, PRECISION, RIGHT_POSE_CHANCE, NEAR_MISS)
    judge = judge_with(place, near_miss)
    trusted = [each for each in solved if each.kind == "ordinary" and not judge.doubt(each.estimate.evidence)]
    ratio = np.median([each.metres / each.estimate.sigma_m for each in trusted])
    return judge_with(place, near_miss, float(SIGMA_OVER_MEDIAN_ERROR * ratio))


def main(model: str, out: Path, cache: Path, places: int = 130, seed: int = 1) -> None:
    method = load_trainable(model)
    method.judge = CAUTIOUS_JUDGE
    queries = progress(validation_queries(places, seed, cache), "Solving")
    method.judge = fit_judge([answer(query, method) for query in queries])
    method.settings = replace(method.settings, learning_rate=FINE_TUNING_RATE)
    save_model(method, out)
    print(f"Saved {out}. Measure it on other places with benchmarks/trust.py.")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
