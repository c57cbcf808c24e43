from dataclasses import replace

import numpy as np
import pytest
import yard
from oracle import CAMERA, noise
from scipy.spatial.transform import Rotation

import celloc
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA as FORWARD
from celloc.geometry.poses import invert, make_pose, moved
from celloc.runs.clocks import clock_advice
from celloc.runs.diagnosis import MAX_SOLVES
from celloc.runs.review import Review

T_US = yard.times(6)
GOOD = yard.guesses(T_US)
BODIES = GOOD @ invert(FORWARD)


def read_w_first_as_w_last(poses):
    written = Rotation.from_matrix(poses[:, :3, :3]).as_quat(scalar_first=True)
    return make_pose(Rotation.from_quat(written).as_matrix(), poses[:, :3, 3])


def in_millimetres(poses):
    return make_pose(poses[:, :3, :3], 1000 * poses[:, :3, 3])


MILLIMETRE_MAP = celloc.PointMap(1000 * yard.POINTS)
MISTAKES = {
    "inverted": (invert(GOOD), {}, ["poses seem to be inverted"]),
    "body axes": (BODIES, {}, ["--extrinsic forward"]),
    "z down": (BODIES @ np.diag([1, -1, -1, 1]), {}, ["z down"]),
    "OpenGL": (GOOD @ np.diag([1, -1, -1, 1]), {}, ["OpenGL"]),
    "w first": (read_w_first_as_w_last(GOOD), {}, ["order w x y z"]),
    "w first and body axes": (read_w_first_as_w_last(BODIES), {}, ["order w x y z", "--extrinsic forward"]),
    "inverted body": (invert(BODIES) @ FORWARD, {"T_body_camera": FORWARD}, ["poses seem to be inverted"]),
    "inverted extrinsic": (BODIES @ invert(FORWARD), {"T_body_camera": invert(FORWARD)}, ["extrinsic seems to be inv"]),
    "needless extrinsic": (GOOD @ FORWARD, {"T_body_camera": FORWARD}, ["Leave --extrinsic out"]),
    "map in mm": (GOOD, {"point_map": MILLIMETRE_MAP}, ["map seems to be in millimetres"]),
    "all in mm": (in_millimetres(GOOD), {"point_map": MILLIMETRE_MAP}, ["map and the poses seem to be in millimetres"]),
    "poses in mm": (in_millimetres(GOOD), {}, ["The poses seem to be in millimetres"]),
    "larger sensor": (GOOD, {"camera": yard.CAMERA.resized(320, 240)}, ["is for 320x240", "only 160x120"]),
    "larger intrinsics": (
        GOOD,
        {"camera": replace(yard.CAMERA.resized(320, 240), width=160, height=120)},
        ["about 320 pixels wide"],
    ),
    "rough guesses": (moved(GOOD, np.array([0, 0, 0, 0, 0, 0.3])), {}, ["--init-error 1.5 15"]),
    "another place": (moved(GOOD, np.array([0, 0, 0, 0, 0, 2.0])), {}, ["None of the usual mistakes"]),
    "another frame": (moved(GOOD, np.array([900.0, 0, 0, 0, 0, 0])), {}, ["little or none of the map", "(5.0, 12.0"]),
    "a track's first pose": (BODIES, {"tracking": True}, ["--extrinsic forward", "1 of 1"]),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named_and_not_corrected(mistake, tmp_path):
    poses, options, phrases = MISTAKES[mistake]
    reviewed = yard.review(tmp_path / "report.html", T_US, poses, **options)
    (advice,) = reviewed.findings.advice
    assert all(phrase in advice for phrase in phrases), advice
    assert reviewed.findings.verdict.startswith("No pose is trusted")
    assert reviewed.extra_solves <= MAX_SOLVES


def test_right_inputs_get_no_advice(tmp_path):
    assert yard.review(tmp_path / "report.html", T_US, GOOD).findings.advice == []


def test_a_model_that_trusts_any_guess_is_given_away(tmp_path):
    method = yard.Knowing()
    method.seen = lambda _, prior: prior.T_map_camera
    review = Review(celloc.Localizer(yard.MAP, yard.CAMERA, method), init_error=(2, 20))
    review.add(celloc.Estimate(T_US[0], "ok", "", GOOD[0], np.eye(6)), yard.window(T_US[0]), GOOD[0])
    (advice,) = review.finish(tmp_path / "report.html", "", {}).advice
    assert "Some trusted poses are therefore wrong" in advice


def test_frames_of_noise_are_not_blamed_on_the_poses(tmp_path):
    review = Review(celloc.Localizer(yard.MAP, CAMERA, yard.Knowing()), guesses=celloc.Trajectory(T_US, GOOD))
    for t_us, guess in zip(T_US, GOOD, strict=True):
        review.add(celloc.Estimate(t_us, "uncertain"), noise(0, 1), guess)
    (advice,) = review.finish(tmp_path / "report.html", "", {}).advice
    assert "6 of 6 frames have no events or only noise" in advice


def test_a_track_that_ends_lost_says_when(tmp_path):
    review = Review(celloc.Localizer(yard.MAP, yard.CAMERA, yard.Knowing()))
    for t_us, pose, status in zip(T_US, GOOD, ["ok"] * 2 + ["lost"] * 4, strict=True):
        review.add(celloc.Estimate(t_us, status, "", pose, np.eye(6)), yard.window(t_us), pose)
    (advice,) = review.finish(tmp_path / "report.html", "", {}).advice
    assert "last trusted at 1700000000.100 s" in advice


@pytest.mark.parametrize(
    ("poses_s", "events_s", "remedy"),
    [
        ((1.7e18 / 1e3, 1.7e18 / 1e3 + 6e7), (1.7e9, 1.7e9 + 60), "#us"),
        ((1e5, 1.6e5), (100, 160), "#ms"),
        ((1e8, 6e10), (0, 60), "#ns"),
        ((1e5, 6e7), (0, 60), "#us"),
        ((0.1, 0.16), (100, 160), "1,000 times too small"),
        ((1.7e9, 1.7e9 + 60), (0, 60), "--time-offset -1700000000.000000"),
        ((0, 60), (1.7e9, 1.7e9 + 60), "--time-offset 1700000000.000000"),
        ((1.7e9, 1.7e9), (0, 60), "--time-offset -1700000000.000000"),
    ],
)
def test_clocks_that_miss_each_other(poses_s, events_s, remedy):
    poses_us, events_us = ((round(1e6 * start), round(1e6 * end)) for start, end in (poses_s, events_s))
    assert remedy in clock_advice(poses_us, events_us)
