"""Several tracks from one search, and the rules by which one of them is believed."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import WINDOW_US, Events
from celloc.localizer import Estimate, Localizer
from celloc.search.candidates import Candidate, distinct
from celloc.search.effort import Sliced, each_of
from celloc.search.region import Region
from celloc.search.search import MapSearch, Ranking
from celloc.tracking.map_matching import fit_of
from celloc.tracking.settings import STEP_US
from celloc.tracking.streams import Streams
from celloc.tracking.track import Track

_MOST_FOLLOWED = 4
# A hypothesis stays in the contest while its score is this share of the best one's.
_CLOSE_SHARE = 0.85
# A twin may score less only because it was mapped less well. It stays with these shares of the score and of the fit.
_TWIN_SHARE = 0.7
_TWIN_FIT_SHARE = 0.6
_SCORED_EVERY_US = 2 * WINDOW_US
_HURRIED_MATCH_INTERVAL_US = 400_000
_LEAST_FOLLOWED_US = 500_000
# Evidence is in log odds. The best of many wrong places fits better than any one of them, so a match counts for a
# hypothesis only above this fit, and the evidence that is needed grows with the logarithm of the number of places.
_NEUTRAL_FIT = 1.5
_MOST_FROM_A_WINDOW = 2.0
_MOST_WINDOWS_FOR_A_MATCH = 2
_FIT_LIMITS = (0.02, 1 - 1e-6)
_LEAST_EVIDENCE = 3.0
_EVIDENCE_FOR_A_NAT_OF_PLACES = 1.5
_REFUTED = -2.0


def evidence_needed(places: int) -> float:
    return _LEAST_EVIDENCE + _EVIDENCE_FOR_A_NAT_OF_PLACES * math.log(places)


@dataclass(eq=False)
class Hypothesis:
    track: Track
    start_us: int
    found: Candidate
    """As the latest search found it."""
    scores: list[float]
    """Since that search, on the same windows as its rivals'."""
    matched_us: int
    fits: list[float] = field(default_factory=list)
    """Of each match, in log odds."""
    evidence: float = 0.0
    fitted_well: bool = False
    """Whether its evidence has ever been for it."""
    needs_another_search: bool = False
    challenged: bool = False
    """Whether the places that look like it have been sought since the latest search."""

    @property
    def candidate(self) -> Candidate:
        """Where it is now, with its mean score."""
        T_map_camera = self.track.estimate(self.track.t_us).T_map_camera
        assert T_map_camera is not None
        return replace(self.found, T_map_camera=T_map_camera, score=fmean(self.scores))

    def step(self, localizer: Localizer, t_us: int, hurried: bool) -> None:
        self.track.step(t_us)
        if hurried and self.fits and t_us - self.matched_us < _HURRIED_MATCH_INTERVAL_US:
            return
        if request := self.track.match_request():
            match = request.run(localizer)
            self.track.fuse(request, match)
            self._weigh(match)

    def keeps_up_with(self, leader: "Hypothesis") -> bool:
        own = self.candidate
        best = leader.candidate
        fits_as_well = not (self.fits and leader.fits) or fmean(self.fits) >= _TWIN_FIT_SHARE * fmean(leader.fits)
        return _is_close(own, best) or (_is_close_for_a_twin(own, best) and fits_as_well)

    def may_be_a_lost_twin_of(self, leader: "Hypothesis") -> bool:
        """Whether it has at some time fitted about as well, at another place."""
        if not (self.fitted_well and self.candidate.may_be_a_twin_of(leader.candidate)):
            return False
        return not leader.fits or max(self.fits) >= _TWIN_FIT_SHARE * fmean(leader.fits)

    def _weigh(self, match: Estimate) -> None:
        is_here = match.T_map_camera is not None and self.candidate.stands_for(match.T_map_camera)
        self.fits.append(_clipped_log_odds(fit_of(match) if is_here else 0.0))
        windows = min((match.t_us - self.matched_us) / WINDOW_US, _MOST_WINDOWS_FOR_A_MATCH)
        for_a_window = min(max(self.fits[-1] - _NEUTRAL_FIT, -_MOST_FROM_A_WINDOW), _MOST_FROM_A_WINDOW)
        self.evidence += windows * for_a_window
        self.fitted_well |= self.evidence > 0
        self.matched_us = match.t_us


class Contest:
    """The hypotheses of one search after another, stepped together."""

    def __init__(self, localizer: Localizer, search: MapSearch, streams: Streams, smoothing: bool) -> None:
        self._localizer = localizer
        self._search = search
        self._streams = streams
        self._smoothing = smoothing
        self.hypotheses: list[Hypothesis] = []
        self.t_us = 0
        self._scored_us = 0
        self._places = 1

    def enter(self, ranking: Ranking, hurried: bool) -> Sliced[None]:
        """Follow the best candidates of a search. Earlier hypotheses, which are at its time, compete with them."""
        earlier = self.hypotheses
        self.t_us = ranking.t_us
        rescored = yield from self._search.scored(self._window, [each.candidate for each in earlier])
        ranked = distinct(rescored + ranking.candidates)
        close = [each for each in ranked if _is_close(each, ranked[0])]
        self.hypotheses = []
        for candidate in close[:_MOST_FOLLOWED]:
            known = next((each for each in earlier if candidate.stands_for(each.candidate.T_map_camera)), None)
            if known in self.hypotheses:
                continue
            hypothesis = known or self._new_hypothesis(candidate, ranking.t_us)
            hypothesis.found = candidate
            hypothesis.scores = [candidate.score]
            hypothesis.challenged = False
            hypothesis.needs_another_search = False
            self.hypotheses.append(hypothesis)
        self._places = max(self._places, ranking.places)
        self._scored_us = ranking.t_us
        yield from self._step([each for each in self.hypotheses if each not in earlier], ranking.t_us, hurried)

    def step(self, hurried: bool) -> Sliced[None]:
        """Follow all to the next step, and drop those that have fallen behind. In a hurry, few steps are matched."""
        yield from self._step(self.hypotheses, self.t_us + STEP_US, hurried)
        if len(self.hypotheses) > 1 and self.t_us - self._scored_us >= _SCORED_EVERY_US:
            yield from self._score()
        self._drop_the_beaten()

    def decide(self, region: Region) -> Sliced[Hypothesis | None]:
        """The winner, if there is one. The last hypothesis must first stand against the places that look like it."""
        if len(self.hypotheses) != 1 or not self._is_proven(last := self.hypotheses[0]):
            return None
        if not last.challenged:
            yield from self._challenge(last, region)
        return last if len(self.hypotheses) == 1 else None

    @property
    def alike(self) -> list[Array]:
        """The poses that the search found for the hypotheses that the map bears out, if there are several."""
        borne_out = [each.found.T_map_camera for each in self.hypotheses if each.evidence >= _LEAST_EVIDENCE]
        return borne_out if len(borne_out) > 1 else []

    @property
    def is_nearly_decided(self) -> bool:
        """Whether the map bears out just one hypothesis, and following may be all that it needs."""
        borne_out = [each for each in self.hypotheses if each.evidence >= _LEAST_EVIDENCE]
        return len(borne_out) == 1 and not borne_out[0].needs_another_search

    @property
    def _window(self) -> Events:
        return self._streams.events_between(self.t_us - WINDOW_US, self.t_us)

    def _is_proven(self, hypothesis: Hypothesis) -> bool:
        """Only at a step with a match, so that its window is one to compare places by."""
        has_moved_on = self.t_us - hypothesis.start_us >= _LEAST_FOLLOWED_US and hypothesis.matched_us == self.t_us
        is_borne_out = hypothesis.evidence >= evidence_needed(self._places) and hypothesis.track.confirmed
        return has_moved_on and is_borne_out and not hypothesis.needs_another_search

    def _challenge(self, leader: Hypothesis, region: Region) -> Sliced[None]:
        (own,) = yield from self._search.scored(self._window, [leader.candidate])
        others = yield from self._search.look_alikes(self._window, own, region)
        rivals = [each for each in others if _is_close(each, own) or _is_close_for_a_twin(each, own)]
        entered = [self._new_hypothesis(rival, self.t_us) for rival in rivals[: _MOST_FOLLOWED - 1]]
        leader.scores = [own.score]
        leader.challenged = True
        self.hypotheses += entered
        self._scored_us = self.t_us
        yield from self._step(entered, self.t_us, hurried=False)

    def _new_hypothesis(self, candidate: Candidate, t_us: int) -> Hypothesis:
        track = Track(
            self._localizer, self._streams, candidate.T_map_camera, candidate.covariance, t_us, self._smoothing
        )
        track.take_as_searched()
        return Hypothesis(track, t_us, candidate, [candidate.score], matched_us=t_us - WINDOW_US)

    def _step(self, hypotheses: list[Hypothesis], t_us: int, hurried: bool) -> Sliced[None]:
        yield from each_of(partial(Hypothesis.step, localizer=self._localizer, t_us=t_us, hurried=hurried), hypotheses)
        self.t_us = t_us

    def _score(self) -> Sliced[None]:
        self._scored_us = self.t_us
        # A window without a match, as of a camera that stands, tells nothing apart.
        if all(each.matched_us <= self.t_us - _SCORED_EVERY_US for each in self.hypotheses):
            return
        scored = yield from self._search.scored(self._window, [each.candidate for each in self.hypotheses])
        for hypothesis, candidate in zip(self.hypotheses, scored, strict=True):
            hypothesis.scores.append(candidate.score)

    def _drop_the_beaten(self) -> None:
        ranked = sorted(self.hypotheses, key=lambda each: -each.candidate.score)
        kept: list[Hypothesis] = []
        lost_a_twin = False
        for hypothesis in ranked:
            if any(each.candidate.stands_for(hypothesis.candidate.T_map_camera) for each in kept):
                continue
            if hypothesis.evidence > _REFUTED and hypothesis.keeps_up_with(ranked[0]):
                kept.append(hypothesis)
            elif hypothesis.may_be_a_lost_twin_of(ranked[0]):
                lost_a_twin = True
        # A track may also fail at the right place, so only another search can rule out a place that has fitted well.
        for hypothesis in kept:
            hypothesis.needs_another_search |= lost_a_twin
        self.hypotheses = kept


def _is_close(rival: Candidate, leader: Candidate) -> bool:
    return rival.score >= _CLOSE_SHARE * leader.score


def _is_close_for_a_twin(rival: Candidate, leader: Candidate) -> bool:
    return rival.score >= _TWIN_SHARE * leader.score and rival.may_be_a_twin_of(leader)


def _clipped_log_odds(probability: float) -> float:
    bounded = float(np.clip(probability, *_FIT_LIMITS))
    return math.log(bounded / (1 - bounded))
