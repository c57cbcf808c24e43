"""How many of a model's good poses are trusted on the last 30% of a recording, and whether it tracks there.

python benchmarks/paper_trust.py --data warehouse --model small
"""

from pathlib import Path

import numpy as np
import tyro

import celloc
from celloc.datasets.find import find_scenes
from celloc.datasets.frames import Frames
from celloc.datasets.settings import DataSettings
from celloc.evaluation.protocol import Protocol
from celloc.evaluation.queries import queries_of
from celloc.geometry.poses import pose_distance
from celloc.limits import WRONG_METRES, WRONG_METRES_INDOORS, is_wrong
from celloc.methods.base import Method
from celloc.metrics import ACCURATE_DEGREES, ACCURATE_METRES
from celloc.training.pose_error import median_errors
from celloc.training.trials import ORDINARY, Query, answer


def track(model: Method, frames: Frames, T_map_guess: np.ndarray, seconds: float, limit: float) -> str:
    assert isinstance(frames.point_map, celloc.PointMap)
    start_us = int(frames.truth.t_us[0])
    localizer = celloc.Localizer(frames.point_map, frames.camera, model)
    tracker = celloc.Tracker(localizer, T_map_guess, start_us, rate=10, recover=False)
    end_us = min(start_us + round(1e6 * seconds), int(frames.truth.t_us[-1]))
    packets = (frames.events.source.window(t_us) for t_us in range(start_us, end_us, 100_000))
    estimates = [estimate for packet in packets for estimate in tracker.push(packet)]
    trusted = [each for each in estimates if each.trusted]
    if not trusted:
        return f"Tracking: none of {len(estimates)} trusted."
    errors = np.array([pose_distance(frames.truth.at(each.t_us), each.T_map_camera) for each in trusted])
    wrong = sum(is_wrong(metres, np.degrees(radians), limit) for metres, radians in errors)
    median_cm = 100 * np.median(errors[:, 0])
    return f"Tracking: {len(trusted)} of {len(estimates)} trusted, at a median of {median_cm:.1f} cm; {wrong} wrong."


def main(data: Path, model: str, frames: int = 150, seconds: float = 10.0, indoor: bool = False) -> None:
    method = celloc.load_model(model)
    limit = WRONG_METRES_INDOORS if indoor else WRONG_METRES
    [scene] = find_scenes(DataSettings(data=(data,)))
    samples = queries_of(scene, Protocol(frames=frames))
    answers = [answer(Query(ORDINARY, sample, limit_metres=limit), method) for sample in samples]
    good = [each for each in answers if each.metres < ACCURATE_METRES and each.degrees < ACCURATE_DEGREES]
    trusted = [each for each in answers if each.estimate.trusted]
    metres, degrees = median_errors(answers)
    print(f"{len(answers)} queries: a median of {100 * metres:.1f} cm, {degrees:.2f} deg.")
    print(f"Within 25 cm and 2 deg: {len(good)}, of which {sum(each.estimate.trusted for each in good)} are trusted.")
    print(f"Trusted: {len(trusted)}, of which {sum(each.wrong for each in trusted)} are wrong.", flush=True)
    if seconds:
        every_frame = queries_of(scene, Protocol())
        print(track(method, every_frame.frames, every_frame.sample(0).T_map_guess, seconds, limit))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
