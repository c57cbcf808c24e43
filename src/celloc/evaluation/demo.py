"""The whole path, from files to poses, on a simulated recording."""

from pathlib import Path

from celloc.metrics import error_vectors, score
from celloc.report.pictures import map_over_events, save_png, side_by_side
from celloc.runs.localize import localize_files
from celloc.runs.pipeline import Outcome
from celloc.runs.settings import RunSettings
from celloc.simulator.export import FILES, write_recording
from celloc.simulator.recording import Recording, Scenario

SCENARIO = Scenario("plaza", seed=1, seconds=1.0)


def demonstrate(out: Path) -> Outcome:
    print("Simulating a camera and a LiDAR in a plaza. The first run also compiles the loops.", flush=True)
    recording, folder = Recording(SCENARIO), out / "recording"
    write_recording(recording, folder)
    events, points, camera, init, truth = (folder / name for name in FILES)
    outcome = localize_files(RunSettings(map=points, events=events, camera=camera, init=init, truth=truth, out=out))

    guesses = recording.guesses()
    print(f"Before: {score([error_vectors(recording.truth.at(guesses.t_us), guesses.poses)])}")
    print(f"After:  {outcome.score}")
    print(outcome)
    first, window = outcome.estimates[0], next(recording.packets())
    poses = {"Before: the guess": guesses.poses[0], f"After: {first.status}": first.T_map_camera}
    panels = {
        label: map_over_events(window, recording.point_map, recording.camera, pose)
        for label, pose in poses.items()
        if pose is not None
    }
    save_png(out / "before_after.png", side_by_side(panels))
    print(f"The map drawn over the events is in {out / 'before_after.png'}.")
    return outcome
