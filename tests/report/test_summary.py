"""The sentences that the terminal and the page share, and the choice of frames."""

from dataclasses import replace

import numpy as np
import pytest
import yard
from hypothesis import given
from hypothesis import strategies as st

import celloc
from celloc.geometry.poses import moved
from celloc.report import selection, summary
from celloc.report.results import Frame, Results

T_US = yard.times(20)


def results(statuses, metres=0.05, truth=T_US, reasons=None, **options):
    t_us, frames = yard.times(len(statuses)), []
    offsets = np.outer(np.broadcast_to(metres, len(t_us)), [1, 0, 0, 0, 0, 0])
    for index, (status, pose) in enumerate(zip(statuses, moved(yard.true_pose(t_us), offsets), strict=True)):
        answer = () if status == "failed" else (pose, np.eye(6) * 1e-4)
        frames.append(Frame(celloc.Estimate(t_us[index], status, reasons[index] if reasons else "", *answer)))
    return Results(frames, None if truth is None else celloc.Trajectory(truth, yard.true_pose(truth)), **options)


def test_it_says_how_many_poses_were_compared():
    verdict = summary.verdict(results(["ok"] * 20, truth=T_US[:3]))
    assert verdict.startswith("20 of 20 poses are trusted. The truth covers only 3 of the 20 trusted poses.")
    assert "3 of 3 within 25 cm" in verdict
    assert "truth covers none of the 10" in summary.verdict(results(["failed"] * 10 + ["ok"] * 10, truth=T_US[:3]))


def test_an_interruption_is_said_first():
    assert summary.verdict(results(["ok"] * 5, planned=20)).startswith("Interrupted after 5 of 20 frames. 5 of 5")


def test_the_error_is_that_of_the_trusted_poses():
    run = results(["ok"] * 9 + ["uncertain"] * 11, [0.05] * 7 + [0.11, 0.05] + [3] * 11)
    assert "9 of 20 poses are trusted. The median error of the 9 trusted poses is 5.0 cm" in summary.verdict(run)
    assert summary.worst_sentence(run).startswith("The worst trusted pose is frame 8, at 1700000000.700 s: 11.0 cm")


def test_with_none_trusted_the_error_is_that_of_the_solved_poses():
    verdict = summary.verdict(results(["uncertain"] * 6 + ["failed"] * 14, 1.5))
    assert verdict.startswith("No pose is trusted, of 20. The median error of the 6 solved poses is 1.50 m")


def test_wrong_trusted_poses_are_counted():
    assert "2 trusted poses are wrong" in summary.verdict(results(["ok"] * 5 + ["lost"], [0, 0, 0, 0.6, 9, 9]))
    (frame,) = results(["ok"], 0.2).frames
    indoors = Results([Frame(replace(frame.estimate, depth_m=3.0))], celloc.Trajectory(T_US, yard.true_pose(T_US)))
    assert "1 trusted pose is wrong: past 15 cm" in summary.verdict(indoors)


@given(st.lists(st.tuples(st.sampled_from(["ok", "failed", "lost"]), st.text("ab12 ", max_size=3)), min_size=1))
def test_the_reasons_add_up_to_all_frames(frames):
    statuses, texts = zip(*frames, strict=True)
    reasons = summary.reasons(results(statuses, reasons=texts), 4)
    assert len(reasons) <= 4
    assert sorted(sum((each.frames for each in reasons), [])) == [n for n, s in enumerate(statuses) if s != "ok"]


def test_reasons_that_differ_only_in_a_number_are_one():
    (reason,) = summary.reasons(results(["failed"] * 2, reasons=["only 3 events", "only 71 events"]), 4)
    assert reason.frames == [0, 1]


def test_a_short_run_is_pictured_whole():
    assert selection.pictured_frames(results(["ok"] * 21)) == list(range(21))


@pytest.mark.parametrize("flickering", [False, True])
def test_a_long_run_is_pictured_evenly_with_its_worst_frame_and_its_changes(flickering):
    statuses = np.array(["ok"] * 301 + ["coasting"] * 7 + ["lost"] * 92 + ["ok"] * 200)
    if flickering:
        statuses[400::2] = "lost"
    run = results(statuses.tolist(), np.where(np.arange(600) == 123, 0.3, 0.05), truth=yard.times(600))
    pictured = selection.pictured_frames(run)
    assert {0, 123, 301, 308, 599} <= set(pictured) and (flickering or 400 in pictured)
    assert np.diff(pictured).max() < 25 and len(pictured) <= selection.MAX_PICTURED


def test_a_smoothed_pose_is_pictured_against_the_causal_one(tmp_path):
    causal = yard.guesses(T_US[:3])
    frames = [Frame(celloc.Estimate(t_us, "ok", "", pose, np.eye(6))) for t_us, pose in zip(T_US, causal, strict=False)]

    def smooth(estimates):
        return [replace(each, T_map_camera=yard.true_pose(each.t_us)) for each in estimates]

    run = yard.scripted_track(tmp_path, frames, smooth).results
    assert np.array_equal(run.guesses, causal) and np.allclose(run.poses, yard.true_pose(T_US[:3]))
