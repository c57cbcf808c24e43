"""From one match, or from a wide search and its matches, to the solution."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from celloc.arrays import Array
from celloc.geometry.poses import change_between, moved
from celloc.limits import is_wrong, wrong_metres
from celloc.methods.base import Prior, Solution
from celloc.methods.fast.query import Query
from celloc.methods.fast.trust import MIN_LEAD
from celloc.methods.fast.twins import twin_shift
from celloc.methods.fast.uncertainty import Match, covariance_of, unfitted_covariance
from celloc.methods.fast.wide_search import Finding
from celloc.methods.intrinsics import IntrinsicsFit
from celloc.methods.judge import share_of_limits

_AMPLE_LEAD = 0.2
# Two matches of one pose go by different points, so their scores differ by about this share.
_LOG_SCORE_NOISE = 0.08
_LEAD_IF_ALL_MEET = 0.05
_AFTER_ONE_NARROW_MATCH = {"wide": 0.0, "wide_score": 0.0, "lead": _AMPLE_LEAD, "log_disagreement": 0.0}
# Twins are looked for as far as a guess that is five times worse than its stated bounds could be off: a bound is
# √3 sigmas, and a corner of the bounds is √3 times as far.
_TWIN_REACH_IN_SIGMAS = 5 * 3


@dataclass(frozen=True, eq=False)
class FastSolution(Solution):
    terms: dict[str, Array] = field(default_factory=dict)
    """Those of the covariance, from which its shares can be fitted."""


def blended(first: Match, second: Match) -> Match:
    """The mean of two matches of one window."""
    apart = change_between(second.T_map_camera, first.T_map_camera)
    terms = {name: (first.terms[name] + term) / 2 for name, term in second.terms.items()}
    # By chance one match may have next to no curvature along some direction, so it is the curvatures that are averaged.
    for name in ("hessian", "object"):
        terms[name] = 2 * np.linalg.inv(np.linalg.inv(first.terms[name]) + np.linalg.inv(second.terms[name]))
    evidence = {name: (first.evidence[name] + value) / 2 for name, value in second.evidence.items()}
    evidence["log_disagreement"] = math.log1p(math.sqrt(apart @ np.linalg.solve(unfitted_covariance(terms), apart)))
    terms["disagreement"] = np.outer(apart, apart)
    intrinsics = IntrinsicsFit(*(np.add(*pair) / 2 for pair in zip(first.intrinsics, second.intrinsics, strict=True)))
    return Match(moved(second.T_map_camera, apart / 2), terms, evidence, second.points, intrinsics, second.depth)


def decided(found: Finding, matches: list[Match]) -> Finding:
    """The wide search's finding, with the best of these matches as its answer, and the best one elsewhere as rival."""
    best, *others = sorted(matches, key=_log_score, reverse=True)
    steps = np.array([change_between(best.T_map_camera, other.T_map_camera) for other in others])
    deficits = np.array([_log_score(best) - _log_score(other) for other in others])
    odds = np.exp(-deficits / _LOG_SCORE_NOISE)
    found = replace(found, T_map_camera=best.T_map_camera, scatter=odds * steps.T @ steps / (1 + odds.sum()))
    for other, step, deficit in zip(others, steps, deficits.tolist(), strict=True):
        if is_wrong(math.hypot(*step[:3]), math.degrees(math.hypot(*step[3:])), wrong_metres(best.depth)):
            return replace(found, T_map_rival=other.T_map_camera, lead=MIN_LEAD * deficit / _LOG_SCORE_NOISE)
    return replace(found, lead=max(found.lead, _LEAD_IF_ALL_MEET))


def _log_score(match: Match) -> float:
    return (match.evidence["log_coarse_score"] + match.evidence["log_fine_score"]) / 2


def with_rival(match: Match, found: Finding) -> Match:
    """A rival that fits about as well is as likely to be right, so the covariance must reach it."""
    to_rival = change_between(found.T_map_camera, found.T_map_rival)
    terms = {"rival": found.scatter + np.outer(to_rival, to_rival) * np.clip(1.5 - found.lead / MIN_LEAD, 0, 1)}
    evidence = {"wide": 1.0, "wide_score": found.score, "lead": min(found.lead, _AMPLE_LEAD)}
    return replace(match, terms=match.terms | terms, evidence=match.evidence | evidence)


def solution(match: Match, query: Query, prior: Prior, rng: np.random.Generator) -> FastSolution:
    terms = dict(match.terms)
    evidence = _AFTER_ONE_NARROW_MATCH | match.evidence
    reach = _TWIN_REACH_IN_SIGMAS * math.sqrt(np.linalg.eigvalsh(prior.covariance[:3, :3])[-1])
    reach += math.dist(match.T_map_camera[:3, 3], prior.T_map_camera[:3, 3])
    with query.solving():
        twin = twin_shift(query.point_map, match.points.points_map, wrong_metres(match.depth), reach, rng)
    if twin is not None:
        terms["twin"] = np.pad(np.outer(twin, twin), (0, 3))
        evidence["jump_clash"] = 0.0
    covariance = covariance_of(terms, evidence, query.settings.covariance)
    evidence |= limits_evidence(covariance, match.depth)
    return FastSolution(match.T_map_camera, covariance, evidence, match.points, query.stage_ms, match.intrinsics, terms)


def limits_evidence(covariance: Array, depth: float) -> dict[str, float]:
    return {"log_share_of_limits": math.log(share_of_limits(covariance, depth))}
