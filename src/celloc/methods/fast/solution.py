"""From one match, or from a wide search and its matches, to the solution."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from celloc.arrays import Array
from celloc.geometry.poses import change_between, moved
from celloc.limits import wrong_metres
from celloc.methods.base import Prior, Solution
from celloc.methods.fast.query import Query
from celloc.methods.fast.trust import MIN_LEAD
from celloc.methods.fast.twins import twin_shift
from celloc.methods.fast.uncertainty import Match, covariance_of, unfitted_covariance
from celloc.methods.fast.wide_search import Finding
from celloc.methods.intrinsics import IntrinsicsFit
from celloc.methods.judge import share_of_limits

_AMPLE_LEAD = 0.2
_WITHOUT_WIDE_SEARCH = {"wide": 0.0, "wide_score": 0.0, "lead": _AMPLE_LEAD, "log_disagreement": 0.0}
# Twins are looked for as far as a guess that is five times worse than its stated bounds could be off.
_TWIN_REACH_IN_SIGMAS = 5 * math.sqrt(3)


@dataclass(frozen=True, eq=False)
class FastSolution(Solution):
    terms: dict[str, Array] = field(default_factory=dict)
    """Those of the covariance, from which its shares can be fitted."""


def blended(first: Match, second: Match) -> Match:
    """The mean of two matches of one window."""
    apart = change_between(second.T_map_camera, first.T_map_camera)
    terms = {name: (first.terms[name] + term) / 2 for name, term in second.terms.items()}
    evidence = {name: (first.evidence[name] + value) / 2 for name, value in second.evidence.items()}
    evidence["log_disagreement"] = math.log1p(math.sqrt(apart @ np.linalg.solve(unfitted_covariance(terms), apart)))
    terms["disagreement"] = np.outer(apart, apart)
    intrinsics = IntrinsicsFit(*(np.add(*pair) / 2 for pair in zip(first.intrinsics, second.intrinsics, strict=True)))
    return Match(moved(second.T_map_camera, apart / 2), terms, evidence, second.points, intrinsics, second.depth)


def with_rival(match: Match, found: Finding) -> Match:
    """A rival that fits about as well is as likely to be right, so the covariance must reach it."""
    to_rival = change_between(found.T_map_camera, found.T_map_rival)
    terms = {"rival": np.outer(to_rival, to_rival) * np.clip(1.5 - found.lead / MIN_LEAD, 0, 1)}
    evidence = {"wide": 1.0, "wide_score": found.score, "lead": min(found.lead, _AMPLE_LEAD)}
    return replace(match, terms=match.terms | terms, evidence=match.evidence | evidence)


def solution(match: Match, query: Query, prior: Prior, rng: np.random.Generator) -> FastSolution:
    terms = dict(match.terms)
    evidence = _WITHOUT_WIDE_SEARCH | match.evidence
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
