"""Fitting a model's judge, its thresholds and its sigma, to its own successes and failures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from celloc.arrays import Array
from celloc.limits import TRUST_SIGMAS
from celloc.methods.base import Method
from celloc.methods.judge import Check, Judge, Regression
from celloc.training.trials import NO_RIGHT_ANSWER, ORDINARY, TRACKING, Answer

SIGMA_MARGIN = 1.4
"""Sigma over the median error: other days bring other light and traffic than the frames that it was fitted on."""
SIMULATED_SIGMA_MARGIN = 1.7
"""Real calibrations and maps also have errors that simulated ones lack."""

MAX_WRONG_SHARE = 0.01
_COVERED_SHARE = 0.98
_MIN_POSES_FOR_SIGMA = 5
# The weights of standardized evidence are drawn to 0 with a precision of 1, and to an earlier fit with this. A site's
# few held-out frames then adjust what thousands of queries have taught, and do not replace it.
_EARLIER_FIT_PRECISION = 4.0


def fit_judge(
    method: Method, answers: Sequence[Answer], sigma_margin: float = SIGMA_MARGIN, afresh: bool = False
) -> Judge:
    """`answers` are those of `method` under its present judge. `afresh` takes nothing from that judge's earlier fit."""
    solved = [each for each in answers if each.estimate.T_map_camera is not None]
    if not solved:
        return method.judge
    regressions = {regression.reason: regression for regression in method.regressions}
    checks = {check.reason: check for check in method.judge.checks}
    reaching = solved
    for reason, regression in regressions.items():
        checks[reason] = _fit_check(regression, reaching, None if afresh else checks.get(reason))
        # Each check learns from the answers that it will have to decide: those that passed the ones before.
        reaching = [each for each in reaching if checks[reason].margin(each.estimate.evidence) >= 0] or reaching
    judge = replace(method.judge, checks=tuple(checks.values()))
    judge = replace(judge, sigma_scale=judge.sigma_scale * _sigma_factor(judge, solved, sigma_margin))
    if not regressions:
        return judge
    trusted = [each for each in solved if is_trusted(each, method.judge, judge)]
    last = method.regressions[-1].reason
    checks[last] = _tightened(checks[last], trusted)
    return replace(judge, checks=tuple(checks.values()))


def is_trusted(answer: Answer, answered_under: Judge, judge: Judge) -> bool:
    """The verdict of another judge, without solving again."""
    estimate = answer.estimate
    if estimate.covariance is None or estimate.depth_m is None:
        return False
    covariance = estimate.covariance * (judge.sigma_scale / answered_under.sigma_scale) ** 2
    return not judge.verdict(estimate.evidence, covariance, estimate.depth_m)


def _fit_check(regression: Regression, answers: Sequence[Answer], earlier: Check | None) -> Check:
    """Logistic regression: the check passes where the pose is right with at least the regression's chance."""
    names = list(regression.signs)
    if regression.wrong_place_only:
        answers = [each for each in answers if each.kind in NO_RIGHT_ANSWER or not each.wrong] or answers
    evidence = np.array([[each.estimate.evidence[name] for name in names] for each in answers])
    right = np.array([not each.wrong for each in answers])
    finite = np.isfinite(evidence).all(axis=1)
    evidence = evidence[finite]
    right = right[finite]
    mean = evidence.mean(axis=0)
    spread = evidence.std(axis=0)
    spread[spread < 1e-9] = 1

    centre = np.zeros(len(names) + 1)
    precision = 1.0
    chance = regression.chance
    if earlier is not None and earlier.chance is not None:
        weights = np.array([earlier.weights.get(name, 0.0) for name in names])
        centre = np.append(weights * spread, weights @ mean - earlier.minimum + logit(earlier.chance))
        precision = _EARLIER_FIT_PRECISION
        chance = max(chance, earlier.chance)
    rows = np.column_stack([(evidence - mean) / spread, np.ones(len(evidence))])
    fitted = _logistic_fit(rows, right, centre, precision, [*regression.signs.values(), 0])

    weights = fitted[:-1] / spread
    bias = fitted[-1]
    minimum = float(logit(chance) - bias + weights @ mean)
    return Check(dict(zip(names, weights.tolist(), strict=True)), minimum, regression.reason, chance)


def _logistic_fit(rows: Array, labels: Array, centre: Array, precision: float, signs: Sequence[int]) -> Array:
    signed = np.where(labels[:, None], rows, -rows)

    def cost(weights: Array) -> tuple[float, Array]:
        pull = precision * (weights - centre)
        log_odds = signed @ weights
        return pull @ (weights - centre) / 2 - log_expit(log_odds).sum(), pull - expit(-log_odds) @ signed

    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs]
    return minimize(cost, centre, jac=True, bounds=bounds).x


def _sigma_factor(judge: Judge, answers: Sequence[Answer], margin: float) -> float:
    """What the present sigma must be multiplied by, to cover both the typical error and nearly all of them."""
    fair = [each for each in answers if each.kind in (ORDINARY, TRACKING)]
    passing = [each for each in fair if not judge.doubt(each.estimate.evidence)]
    counted = passing if len(passing) >= _MIN_POSES_FOR_SIGMA else fair
    ratios = np.array([each.metres / each.estimate.sigma_m for each in counted if each.estimate.sigma_m])
    if not ratios.any():
        return 1.0
    # Wrong poses are for the checks to keep out: a sigma that covered them would leave nothing trusted.
    right = ratios[[not each.wrong for each in counted if each.estimate.sigma_m]]
    tail = np.quantile(right, _COVERED_SHARE) if len(right) else 0.0
    factor = float(max(margin * np.median(ratios), tail / TRUST_SIGMAS))
    return factor if len(ratios) >= _MIN_POSES_FOR_SIGMA else max(factor, 1.0)


def _tightened(check: Check, trusted: Sequence[Answer]) -> Check:
    """Raise the minimum, past the weakest answers, until few enough of the trusted ones are wrong."""
    assert check.chance is not None
    ranked = sorted(((check.margin(each.estimate.evidence), each.wrong) for each in trusted), reverse=True)
    rise = 0.0
    while ranked and np.mean([wrong for _, wrong in ranked]) > MAX_WRONG_SHARE:
        margin, _ = ranked.pop()
        rise = margin + 1e-6
    chance = min(float(expit(logit(check.chance) + rise)), 1 - 1e-9)
    return replace(check, minimum=check.minimum + rise, chance=chance)
