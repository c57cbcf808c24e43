"""celloc simulate"""

from pathlib import Path


def run(
    out: Path,
    scene: str = "street",
    seconds: float = 2.0,
    seed: int = 0,
    camera: str | None = None,
    speed: float | None = None,
    init_error: tuple[float, float] = (0.5, 5.0),
) -> None:
    """Simulate a recording with its map, calibration, guesses and true poses.

    Example: celloc simulate --scene room --seconds 5 --out room/

    Args:
        out: The folder for events.h5, map.ply, camera.yaml, init.tum and truth.tum.
        scene: room, street, forest, yard, warehouse, plaza, corridor, motorway or colonnade.
        seconds: The length of the recording.
        seed: Chooses the place, the motion and the guesses.
        camera: The calibration file of a camera to simulate; by default a 640x480 one.
        speed: Metres a second; by default 0.8 indoors and 5 outdoors.
        init_error: The most that a guess is off on each axis, in metres and degrees.
    """
    from celloc.formats.read import read_camera
    from celloc.simulator.export import FILES, write_recording
    from celloc.simulator.recording import DEFAULT_CAMERA, Recording, Scenario

    sensor = DEFAULT_CAMERA if camera is None else read_camera(camera)
    write_recording(Recording(Scenario(scene, seed, seconds, sensor, speed)), out, init_error)
    print(f"Wrote {', '.join(FILES)} to {out}")
