"""A small version of a real run: from guesses a third as far off, after seconds of training in place of an hour."""

import csv

import numpy as np
import pytest

from celloc import Camera, Localizer, Tracker, load_model
from celloc.cli.main import main
from celloc.geometry.poses import pose_distance
from celloc.limits import WRONG_METRES_INDOORS, is_wrong
from celloc.simulator.export import write_recording
from celloc.simulator.recording import Recording, Scenario

NEAR_GUESSES = ["--init-error", "0.15", "1.5"]


@pytest.fixture(scope="module")
def recording():
    return Recording(Scenario("warehouse", seed=1, seconds=2.0, camera=Camera(256, 192, 160.0, 160.0, 128.0, 96.0)))


@pytest.fixture(scope="module")
def recording_files(recording, tmp_path_factory):
    folder = tmp_path_factory.mktemp("warehouse")
    write_recording(recording, folder)
    return folder


@pytest.fixture(scope="module")
def trained(recording_files, tmp_path_factory):
    out = tmp_path_factory.mktemp("cell")
    sizes = ["--steps", "20", "--held-out", "2", "--validations", "1", "--trust-frames", "40", "--precision", "float32"]
    model = ["--method", "cell-small", "--set", "inputs.crop=80,64", "inference.passes=1"]
    assert main(["train", "--data", str(recording_files), "--out", str(out), *NEAR_GUESSES, *sizes, *model]) == 0
    return out


def test_half_of_the_good_poses_are_trusted_and_no_wrong_one(trained, recording_files, tmp_path):
    frames = []
    for guesses in (NEAR_GUESSES, ["--init-error", "0.5", "5", "--frames", "8"]):
        data = ["--data", str(recording_files), "--whole", *guesses]
        assert main(["evaluate", *data, "--model", str(trained), "--out", str(tmp_path)]) == 0
        with (tmp_path / "errors.csv").open() as file:
            frames += [row for row in csv.DictReader(file) if row["model"] == str(trained)]
    metres, degrees, trusted = (
        np.array([float(row[key]) for row in frames]) for key in ("metres", "degrees", "trusted")
    )
    good = (metres < 0.25) & (degrees < 2)
    wrong = np.array([is_wrong(*error, WRONG_METRES_INDOORS) for error in zip(metres, degrees, strict=True)])
    assert good.sum() >= 8 and trusted[good].mean() >= 0.5
    assert wrong.sum() >= 3 and not trusted[wrong].any()


def test_it_tracks(trained, recording):
    guesses = recording.guesses(0.15, 1.5)
    localizer = Localizer(recording.point_map, recording.camera, trained)
    tracker = Tracker(localizer, guesses.poses[0], int(guesses.t_us[0]), (0.15, 1.5), rate=10, recover=False)
    estimates = [estimate for packet in recording.events.packets() for estimate in tracker.push(packet)]
    trusted = [estimate for estimate in estimates if estimate.trusted]
    assert len(trusted) > len(estimates) / 2 and estimates[-1].trusted
    assert all(pose_distance(recording.truth.at(each.t_us), each.T_map_camera)[0] < 0.15 for each in trusted)


def test_trust_is_fitted_to_a_recording_without_training(trained, recording_files, tmp_path):
    flags = ["--from", str(trained / "last.safetensors"), "--steps", "0", "--trust-frames", "3", *NEAR_GUESSES]
    command = ["train", "--data", str(recording_files), "--out", str(tmp_path), *flags]
    assert main(command) == 0
    before, after = load_model(trained / "last.safetensors"), load_model(tmp_path)
    assert all(old.equal(new) for old, new in zip(before.parameters(), after.parameters(), strict=True))
    assert not any(check.chance for check in before.judge.checks) and after.judge.checks[-1].chance
    assert main(command) == 2
