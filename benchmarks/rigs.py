"""How the model holds up across cameras, mounts, motions and maps, in scenes that it never trains on.

python benchmarks/rigs.py
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import tyro
from trust import table

import celloc
from celloc.limits import DEFAULT_INIT_ERROR, WRONG_METRES, WRONG_METRES_INDOORS
from celloc.methods.base import Sample
from celloc.progress import progress
from celloc.simulator.lidar import Lidar
from celloc.simulator.recording import Recording, Scenario
from celloc.simulator.scenes import VALIDATION_SCENES
from celloc.simulator.sensor import SensorModel
from celloc.training.trials import Query, answer


def pinhole(width: int, height: int, degrees: float) -> celloc.Camera:
    focal = width / 2 / np.tan(np.radians(degrees) / 2)
    return celloc.Camera(width, height, focal, focal, width / 2, height / 2)


@dataclass(frozen=True)
class Rig:
    scenario: dict = field(default_factory=dict)
    focal_error: float = 1.0
    init_error: tuple[float, float] = DEFAULT_INIT_ERROR
    scenes: tuple[str, ...] = VALIDATION_SCENES


FISHEYE = celloc.Camera(640, 480, 290, 290, 320, 240, "equidistant", (-0.04, 0.01, -0.005, 0.001))
FLYING = {"altitude": 14.0, "lidar": Lidar(128, -89, 0)}
RIGS = {
    "640×480, 63°, 64 beams": Rig(),
    "240×180": Rig({"camera": pinhole(240, 180, 62)}),
    "1280×720": Rig({"camera": pinhole(1280, 720, 64)}),
    "40° of view": Rig({"camera": pinhole(640, 480, 40)}),
    "120° of view": Rig({"camera": pinhole(640, 480, 120)}),
    "Fisheye, 130°": Rig({"camera": FISHEYE}),
    "Rolled on its side": Rig({"mount_degrees": (0, 0, 90)}),
    "Looking sideways": Rig({"mount_degrees": (0, 90, 0)}),
    "Flying, looking 45° down": Rig(FLYING | {"mount_degrees": (-45, 0, 0)}, scenes=("plaza",)),
    "Flying, looking straight down": Rig(FLYING | {"mount_degrees": (-90, 0, 0)}, scenes=("plaza",)),
    "Walking, looking at the floor": Rig({"mount_degrees": (-90, 0, 0)}),
    "Nearly still": Rig({"speed": 0.05, "sway": 0.15}),
    "Fast turns": Rig({"sway": 6.0}),
    "Hot pixels, night noise": Rig({"sensor": SensorModel(0.35, noise_hz=5, hot_share=0.002, jitter_us=6000)}),
    "Focal length 2% off": Rig(focal_error=1.02),
    "One 16-beam sweep": Rig({"lidar": Lidar(16, -15, 15, 0.2), "scan_spacing": 100.0}),
    "Dense survey": Rig({"lidar": Lidar(256, -40, 40, 0.2, noise=0.003), "scan_spacing": 4.0}),
    "40% of things moved": Rig({"change_share": 0.2}),
    "Guesses ±2 m, ±15°, outdoors": Rig(init_error=(2.0, 15.0), scenes=("plaza",)),
}


def queries(name: str, places: int, windows: int) -> Iterator[Query]:
    rig = RIGS[name]
    for place in range(places):
        scenario = Scenario(rig.scenes[place % len(rig.scenes)], 500 + place, windows / 10, scan_spacing=3.0)
        recording = Recording(replace(scenario, **rig.scenario))
        camera, guesses = recording.camera, recording.guesses(*rig.init_error)
        stated = replace(camera, fx=camera.fx * rig.focal_error, fy=camera.fy * rig.focal_error)
        for events, guess in zip(recording.packets(), guesses.poses, strict=True):
            sample = Sample(events, recording.point_map, stated, recording.truth.at(events.end_us), guess)
            yield Query(name, sample, rig.init_error, WRONG_METRES_INDOORS if recording.route.indoors else WRONG_METRES)


def main(model: str = "fast", places: int = 10, windows: int = 2, only: tuple[int, ...] = ()) -> None:
    method, names = celloc.load_model(model), [name for row, name in enumerate(RIGS) if row in only or not only]
    groups = {
        name: [answer(each, method) for each in queries(name, places, windows)] for name in progress(names, "Rigs")
    }
    print(table(groups))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
