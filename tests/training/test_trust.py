from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from celloc import Estimate
from celloc.methods.judge import WRONG_PLACE, Check, Judge, Regression
from celloc.training.data import TrainingData, _Mixture, with_simulated
from celloc.training.trials import Answer
from celloc.training.trust import SIGMA_MARGIN, fit_judge, is_trusted

REGRESSIONS = (
    Regression(WRONG_PLACE, {"fit": 1}, 0.6, wrong_place_only=True),
    Regression("near_miss", {"fit": 1, "scatter": -1}, 0.9),
)
FIXED = Check({"fit": -1.0}, -100.0, "a check that is not fitted")
UNFITTED = Judge((Check({"fit": 1.0}, 50.0, WRONG_PLACE), FIXED))


def model(judge=UNFITTED):
    return SimpleNamespace(judge=judge, regressions=REGRESSIONS)


def answers(count, seed, claimed_sigma=0.01):
    """A fifth are of another place and fit poorly. Of the rest, those that scatter more are more often near misses."""
    rng, made = np.random.default_rng(seed), []
    covariance = np.diag(np.repeat([claimed_sigma, 1e-4], 3) ** 2)
    for _ in range(count):
        elsewhere, scatter = rng.random() < 0.2, rng.normal()
        evidence = {"fit": rng.normal(0 if elsewhere else 5), "scatter": scatter}
        missed = rng.logistic() < 4 * (scatter - 1)
        metres = 1.0 if missed else np.linalg.norm(rng.normal(0, 0.03, 3))
        estimate = Estimate(0, "uncertain", "", np.eye(4), covariance, evidence, depth_m=20.0)
        made.append(Answer("another place" if elsewhere else "ordinary", estimate, metres, 0.1, 0.5))
    return made


def trusted(tests, judge):
    return [each for each in tests if is_trusted(each, UNFITTED, judge)]


def test_a_fitted_judge_passes_most_right_poses_and_few_wrong_ones_of_other_queries():
    tests = answers(4000, 1)
    assert not trusted(tests, UNFITTED)
    judge = fit_judge(model(), answers(1000, 0))
    passed = trusted(tests, judge)
    assert len(passed) > 0.6 * sum(not each.wrong for each in tests)
    assert np.mean([each.wrong for each in passed]) < 0.02
    assert FIXED in judge.checks


def test_the_probabilities_are_those_of_being_right():
    judge = fit_judge(model(), answers(2000, 0))
    tests = [each for each in answers(6000, 1) if each.kind == "ordinary"]
    chances = np.array([judge.probability(each.estimate.evidence) for each in tests])
    right = np.array([not each.wrong for each in tests])
    for low, high in [(0, 0.3), (0.3, 0.7), (0.7, 0.95), (0.95, 1)]:
        within = (low < chances) & (chances <= high)
        assert right[within].mean() == pytest.approx(chances[within].mean(), abs=0.1)


@pytest.mark.parametrize("claimed_sigma", [0.003, 0.3])
def test_sigma_is_scaled_to_the_errors_whichever_way_it_was_off(claimed_sigma):
    judge = fit_judge(model(), [each for each in answers(500, 0, claimed_sigma) if each.metres < 1])
    median_error = 1.538 * 0.03  # Of a Gaussian in three dimensions.
    assert judge.sigma_scale * claimed_sigma * 3**0.5 == pytest.approx(SIGMA_MARGIN * median_error, rel=0.1)


def test_a_few_easy_frames_do_not_undo_an_earlier_fit():
    earlier = replace(fit_judge(model(), answers(2000, 0)), sigma_scale=1.0)
    easy = [each for each in answers(30, 2) if each.estimate.evidence["scatter"] < 0]
    tests = answers(4000, 1)
    kept, forgotten = (trusted(tests, fit_judge(model(earlier), easy, afresh=afresh)) for afresh in (False, True))
    assert np.mean([each.wrong for each in kept]) < 0.03 and len(kept) > 1000 > len(forgotten)


def test_a_model_that_is_never_right_is_never_trusted():
    hopeless = [replace(each, metres=2.0) for each in answers(100, 0)]
    assert not trusted(answers(1000, 1), fit_judge(model(Judge(())), hopeless))


def test_every_batch_of_a_tuning_run_has_its_share_of_simulated_samples():
    stream = _Mixture(lambda index, rng: "site", lambda index, rng: index, 0.25)
    assert [stream(index, None) for index in range(8)] == ["site"] * 3 + [0] + ["site"] * 3 + [1]
    data = TrainingData(lambda index, rng: "site", list, {})
    assert with_simulated(data, 0, 0) is data
    assert len(with_simulated(data, 0.5, 0).stream(1, np.random.default_rng(0)).events) > 0
