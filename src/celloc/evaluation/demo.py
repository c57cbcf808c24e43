"""The whole path, from files to a track, on a simulated recording."""

from pathlib import Path

from celloc.metrics import error_sizes, error_vectors
from celloc.report.pictures import map_over_events, save_png, side_by_side
from celloc.runs.outputs import REPORT
from celloc.runs.pipeline import Outcome
from celloc.runs.settings import TrackSettings
from celloc.runs.track import track_files
from celloc.simulator.export import FILES, write_recording
from celloc.simulator.recording import Recording, Scenario

SCENARIO = Scenario("plaza", seed=1, seconds=2.0)
PICTURE = "before_after.png"


def demonstrate(out: Path, scenario: Scenario = SCENARIO) -> Outcome:
    print(f"Simulating a camera and a LiDAR in a {scenario.scene}. The first run also compiles the loops.", flush=True)
    recording = Recording(scenario)
    folder = out / "recording"
    write_recording(recording, folder)
    events, points, camera, init, truth = (folder / name for name in FILES)

    guesses = recording.guesses()
    metres, degrees = error_sizes(error_vectors(recording.truth.at(guesses.t_us[:1]), guesses.poses[:1]))[0]
    print(f"Tracking from one guess that is {100 * metres:.0f} cm and {degrees:.1f} deg off.", flush=True)
    outcome = track_files(TrackSettings(map=points, events=events, camera=camera, init=init, truth=truth, out=out))
    print(outcome)

    first = outcome.estimates[0]
    window = next(recording.packets())
    poses = {"Before: the guess": guesses.poses[0], f"After: {first.status}": first.T_map_camera}
    panels = {
        label: map_over_events(window, recording.point_map, recording.camera, pose)
        for label, pose in poses.items()
        if pose is not None
    }
    save_png(out / PICTURE, side_by_side(panels))
    print(f"Open {out / REPORT} in a browser. {out / PICTURE} shows the first frame.")
    return outcome
