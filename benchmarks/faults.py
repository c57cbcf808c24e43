"""Trust under faults that give good matches at wrong poses, and on flawed maps, in simulated runs.

python benchmarks/faults.py
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import tyro
from trust import table

import celloc
from celloc.limits import DEFAULT_INIT_ERROR, WRONG_METRES, WRONG_METRES_INDOORS
from celloc.maps.voxel_grid import VoxelGrid
from celloc.metrics import error_sizes, error_vectors
from celloc.progress import progress
from celloc.runs.intrinsics import refined_intrinsics
from celloc.simulator.held_out_scenes import motorway
from celloc.simulator.layout import Route
from celloc.simulator.recording import Recording, Scenario
from celloc.simulator.scenes import SCENES
from celloc.simulator.solids import Builder
from celloc.training.trials import Answer

LORRY_CENTRE, LORRY_SIZE = np.array([16, 2.6, 1.9]), np.array([8, 2.4, 3])
SMALL_CAMERA = celloc.Camera(346, 260, 250, 250, 172.5, 129.5)


def road_with_a_lorry(builder: Builder, length: float) -> Route:
    route = motorway(builder, length)
    builder.block(LORRY_CENTRE - [0, 0, LORRY_SIZE[2] / 2], LORRY_SIZE, builder.material(echo=1))
    return route


def lorry_moved(cloud: np.ndarray, indoors: bool) -> np.ndarray:
    on_the_lorry = (abs(cloud[:, :3] - LORRY_CENTRE) < LORRY_SIZE / 2 + 0.1).all(axis=1)
    return cloud + np.outer(on_the_lorry, [0.7, 0, 0, 0])


def thinned(cloud: np.ndarray, indoors: bool) -> np.ndarray:
    grid = VoxelGrid(0.1 if indoors else 0.4, np.zeros(3))
    grid.add(cloud)
    return grid.points()


def with_strays(cloud: np.ndarray, indoors: bool) -> np.ndarray:
    low, high = np.percentile(cloud, [1, 99], axis=0)
    return np.vstack([cloud, np.random.default_rng(0).uniform(low, high, (len(cloud) // 100, 4))])


def noisy(cloud: np.ndarray, indoors: bool) -> np.ndarray:
    sigma = 0.03 if indoors else 0.08
    return cloud + np.random.default_rng(0).normal(0, [sigma, sigma, sigma, 0], cloud.shape)


def zoomed(factor: float) -> Callable[[celloc.Camera], celloc.Camera]:
    return lambda camera: replace(camera, fx=factor * camera.fx, fy=factor * camera.fy)


@dataclass(frozen=True)
class Fault:
    cloud: Callable[[np.ndarray, bool], np.ndarray] = lambda cloud, indoors: cloud
    camera: Callable[[celloc.Camera], celloc.Camera] = lambda camera: camera
    lost_us: int = 0
    init_error: tuple[float, float] = DEFAULT_INIT_ERROR
    """As stated. The guesses are always off by the default."""
    scenes: tuple[str, ...] = ("plaza", "warehouse")
    scenario: dict = field(default_factory=dict)


FAULTS = {
    "None": Fault(),
    "The last 30 ms of each window lost": Fault(lost_us=30_000),
    "Focal length 3% too short": Fault(camera=zoomed(0.97)),
    "Focal length 5% too long": Fault(camera=zoomed(1.05)),
    "Distortion left out": Fault(camera=celloc.Camera.undistorted),
    "Principal point 20 px to the right": Fault(camera=lambda camera: replace(camera, cx=camera.cx + 20)),
    "Principal point 20 px down": Fault(camera=lambda camera: replace(camera, cy=camera.cy + 20)),
    "A lone lorry, moved 0.7 m": Fault(lorry_moved, scenes=("lorry",)),
    "Colonnade": Fault(scenes=("colonnade",), scenario={"speed": 1.5}),
    "Colonnade, guesses 5 times worse": Fault(scenes=("colonnade",), scenario={"speed": 1.5}, init_error=(0.1, 1)),
    "Everything mapped twice, 0.8 m apart": Fault(lambda cloud, _: np.vstack([cloud, cloud + [0.8, 0, 0, 0]])),
    "Guesses 5 times worse than stated": Fault(init_error=(0.1, 1)),
    "Warehouse at 346×260": Fault(scenes=("warehouse",), scenario={"camera": SMALL_CAMERA}),
    "Thinned to 0.4 m, 0.1 m indoors": Fault(thinned),
    "Noise of 8 cm, 3 cm indoors": Fault(noisy),
    "1% stray points": Fault(with_strays),
}
recording_of = cache(Recording)


def answers(name: str, scenario: Scenario, model) -> Iterator[Answer]:
    """As `celloc localize` gives them, with the intrinsics refined if the run shows them to be wrong."""
    fault, recording = FAULTS[name], recording_of(scenario)
    indoors, guesses = recording.route.indoors, recording.guesses()
    cloud = fault.cloud(recording.cloud, indoors)
    localizer = celloc.Localizer(celloc.PointMap(cloud[:, :3], cloud[:, 3]), fault.camera(recording.camera), model)

    def window(end_us: int) -> celloc.Events:
        events = recording.events.window(end_us)
        return events[events.t_us < end_us - fault.lost_us]

    def run(localizer: celloc.Localizer) -> list[celloc.Estimate]:
        queries = zip(guesses.t_us.tolist(), guesses.poses, strict=True)
        return [localizer.localize(window(t_us), guess, fault.init_error) for t_us, guess in queries]

    estimates = run(localizer)
    if refined := refined_intrinsics(localizer, estimates, window):
        estimates = run(refined.localizer)
    errors = error_sizes(error_vectors(recording.truth.at(guesses.t_us), [each.T_map_camera for each in estimates]))
    for estimate, (metres, degrees) in zip(estimates, errors, strict=True):
        yield Answer(name, estimate, metres, degrees, WRONG_METRES_INDOORS if indoors else WRONG_METRES)


def main(model: str = "fast", seeds: tuple[int, ...] = (3, 4), windows: int = 6, only: tuple[int, ...] = ()) -> None:
    SCENES["lorry"] = road_with_a_lorry
    method, groups = celloc.load_model(model), {}
    for name in progress([name for row, name in enumerate(FAULTS) if row in only or not only], "Faults"):
        fault = FAULTS[name]
        scenarios = [Scenario(scene, seed, windows / 10, **fault.scenario) for scene in fault.scenes for seed in seeds]
        groups[name] = [answer for scenario in scenarios for answer in answers(name, scenario, method)]
    print(table(groups))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
