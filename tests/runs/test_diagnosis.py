from dataclasses import replace

import numpy as np
import pytest
import yard
from oracle import noise
from scipy.spatial.transform import Rotation

import celloc
from celloc.formats.recording import EventRecording
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA as FORWARD
from celloc.geometry.poses import invert, make_pose, moved
from celloc.report.results import Frame
from celloc.runs.clocks import clock_advice
from celloc.runs.diagnosis import MAX_SOLVES

T_US = yard.times(6)
GOOD = yard.guesses(T_US)
BODIES = GOOD @ invert(FORWARD)


def read_w_first_as_w_last(poses):
    written = Rotation.from_matrix(poses[:, :3, :3]).as_quat(scalar_first=True)
    return make_pose(Rotation.from_quat(written).as_matrix(), poses[:, :3, 3])


def in_millimetres(poses):
    return make_pose(poses[:, :3, :3], 1000 * poses[:, :3, 3])


def flipped(x=False, y=False):
    def window(end_us):
        events = yard.window(end_us)
        return celloc.Events(
            events.t_us, 159 - events.x if x else events.x, 119 - events.y if y else events.y, events.on
        )

    return window


MILLIMETRE_MAP = 1000 * yard.POINTS
MISTAKES = {
    "inverted": (invert(GOOD), {}, ["poses seem to be inverted"]),
    "body axes": (BODIES, {}, ["--extrinsic forward"]),
    "z down": (BODIES @ np.diag([1, -1, -1, 1]), {}, ["z down"]),
    "OpenGL": (GOOD @ np.diag([1, -1, -1, 1]), {}, ["OpenGL"]),
    "w first": (read_w_first_as_w_last(GOOD), {}, ["order w x y z"]),
    "w first and body axes": (read_w_first_as_w_last(BODIES), {}, ["order w x y z", "--extrinsic forward"]),
    "inverted body": (invert(BODIES) @ FORWARD, {"extrinsic": FORWARD}, ["poses seem to be inverted"]),
    "inverted extrinsic": (BODIES @ invert(FORWARD), {"extrinsic": invert(FORWARD)}, ["extrinsic seems to be inv"]),
    "needless extrinsic": (GOOD @ FORWARD, {"extrinsic": FORWARD}, ["Leave --extrinsic out"]),
    "map in mm": (GOOD, {"points": MILLIMETRE_MAP}, ["map seems to be in millimetres"]),
    "all in mm": (in_millimetres(GOOD), {"points": MILLIMETRE_MAP}, ["map and the poses seem to be in millimetres"]),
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
    "mirrored": (GOOD, {"windows": flipped(x=True)}, ["mirrored left to right", "159 - x"]),
    "mirrored rows": (GOOD, {"windows": flipped(y=True)}, ["mirrored top to bottom", "119 - y"]),
    "upside down": (GOOD, {"windows": flipped(x=True, y=True)}, ["upside down"]),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named_and_not_corrected(mistake, tmp_path):
    poses, options, phrases = MISTAKES[mistake]
    method = yard.Knowing()
    outcome = yard.localize(tmp_path, T_US, poses, method, **options)
    (advice,) = outcome.advice
    assert all(phrase in advice for phrase in phrases), advice
    assert outcome.verdict.startswith("No pose is trusted")
    assert len(method.priors) - len(T_US) <= MAX_SOLVES


def test_a_tracks_first_pose_is_diagnosed(tmp_path):
    frames = [Frame(celloc.Estimate(t_us, "lost"), BODIES[0]) for t_us in T_US]
    method = yard.Knowing()
    method.truth = lambda _: yard.true_pose(T_US[0])
    (advice,) = yard.scripted_track(tmp_path, frames, method=method).advice
    assert "--extrinsic forward" in advice and "1 of 1" in advice


def test_poses_on_the_clock_of_metavisions_tools_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(EventRecording, "time_shift_us", 1_000_000)
    t_us = yard.times(21)
    (advice,) = yard.localize(tmp_path, t_us, yard.guesses(t_us + 1_000_000)).advice
    assert "Metavision" in advice and "--time-offset 1.000000" in advice


def test_a_raw_files_shift_is_offered_for_poses_that_miss_it():
    assert "--time-offset 8.187904" in clock_advice((500_000, 900_000), (8_190_000, 9_500_000), 8_187_904)
    assert "Metavision" not in clock_advice((70_000_000, 80_000_000), (8_190_000, 9_500_000), 8_187_904)


def test_right_inputs_get_no_advice(tmp_path):
    assert yard.localize(tmp_path, T_US, GOOD).advice == []


def test_inputs_that_give_some_trusted_poses_are_not_called_mistaken(tmp_path):
    poses = np.concatenate([GOOD[:2], moved(GOOD[2:], np.array([900.0, 0, 0, 0, 0, 0]))])
    (advice,) = yard.localize(tmp_path, T_US, poses).advice
    assert "rules out a gross mistake" in advice


def test_a_model_that_trusts_any_guess_is_given_away(tmp_path):
    method = yard.Knowing()
    method.seen = lambda _, prior: prior.T_map_camera
    (advice,) = yard.localize(tmp_path, T_US, GOOD, method).advice
    assert "Some trusted poses are therefore wrong" in advice


def test_frames_of_noise_are_not_blamed_on_the_poses(tmp_path):
    def speckle(end_us):
        seconds = (end_us - yard.START_US) / 1e6
        return noise(seconds - 0.1, seconds)

    method = yard.Knowing()
    method.truth = lambda _: None
    (advice,) = yard.localize(tmp_path, T_US, GOOD, method, windows=speckle).advice
    assert "6 have no events or only noise" in advice and "clock" in advice
    frames = [Frame(celloc.Estimate(t_us, "coasting")) for t_us in T_US]
    (advice,) = yard.scripted_track(tmp_path, frames, windows=speckle).advice
    assert "stood still" in advice and "clock" not in advice


@pytest.mark.parametrize("with_odometry", [False, True])
def test_a_track_that_ends_lost_says_when_and_asks_only_for_what_it_lacks(with_odometry, tmp_path):
    answers = zip(T_US, ["ok"] * 2 + ["lost"] * 4, GOOD, strict=True)
    frames = [Frame(celloc.Estimate(t_us, status, "", pose, np.eye(6)), pose) for t_us, status, pose in answers]
    flags = {"odometry": tmp_path / "init.tum"} if with_odometry else {}
    (advice,) = yard.scripted_track(tmp_path, frames, flags=flags).advice
    assert "last trusted at 1700000000.100 s" in advice
    assert ("--odometry" in advice) != with_odometry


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
