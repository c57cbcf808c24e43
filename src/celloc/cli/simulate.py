"""celloc simulate"""

from pathlib import Path

import tyro

from celloc.errors import InputError
from celloc.limits import DEFAULT_INIT_ERROR


def run(
    out: Path,
    scene: str = "street",
    seconds: float = 2.0,
    seed: int = 0,
    camera: str | None = None,
    speed: float | None = None,
    init_error: tuple[float, float] = DEFAULT_INIT_ERROR,
    bag: tyro.conf.FlagCreatePairsOff[bool] = False,
    visit: int = 0,
    mount_error: tuple[float, float] = (0.0, 0.0),
    time_offset: float = 0.0,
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
        bag: Make --out a robot's ROS 2 bag instead: events, an IMU, LiDAR scans with traffic, and /tf.
        visit: Of a bag: the same place under other light and traffic. Its drive must be as long, or both under 100 m.
        mount_error: Of a bag: how far /tf_static's camera is from the true one, in metres and degrees.
        time_offset: Of a bag: the seconds to add to the LiDAR's and /tf's times, to put them on the events' clock.
    """
    from celloc.formats.read import read_camera
    from celloc.simulator.export import FILES, write_recording
    from celloc.simulator.recording import DEFAULT_CAMERA, Recording, Scenario

    sensor = DEFAULT_CAMERA if camera is None else read_camera(camera)
    scenario = Scenario(scene, seed, seconds, sensor, speed)
    if bag:
        from celloc.simulator.bag_export import BAG_FILES, write_bag
        from celloc.simulator.rig import Rig, site_visit

        write_bag(Rig(Recording(site_visit(scenario, visit)), mount_error, time_offset), out)
    elif visit or any(mount_error) or time_offset:
        raise InputError("--visit, --mount-error and --time-offset describe a bag. Add --bag.")
    else:
        write_recording(Recording(scenario), out, init_error)
    print(f"Wrote {', '.join(BAG_FILES if bag else FILES)} to {out}")
