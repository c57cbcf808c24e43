"""Replay a recording at its own pace, as a camera's driver would deliver it, and track it live.

python examples/live_replay.py map.ply events.h5 camera.yaml init.tum
"""

import sys
import time
from collections.abc import Iterator

import celloc
from celloc.events.source import EventSource

PACKET_US = 10_000


def driver(recording: EventSource, start_us: int) -> Iterator[celloc.Events]:
    """Packets, each no sooner than its last event happened. A real driver takes this function's place."""
    started = time.monotonic()
    for block in recording.packets(start_us):
        for end_us in range(block.end_us - 100_000 + PACKET_US, block.end_us + 1, PACKET_US):
            time.sleep(max(0, started + (end_us - start_us) / 1e6 - time.monotonic()))
            yield block.between(end_us - PACKET_US, end_us)


def main(map_path: str, events_path: str, camera_path: str, init_path: str) -> None:
    recording, guesses = celloc.read_events(events_path), celloc.read_poses(init_path)
    localizer = celloc.Localizer(celloc.read_map(map_path), celloc.read_camera(camera_path, recording))
    guess, start_us = guesses.poses[0], int(guesses.t_us[0])
    # The first query loads compiled code. Get that done before the camera starts to move.
    localizer.localize(recording.window(start_us), guess)

    tracker = celloc.Tracker(localizer, guess, start_us, live=True)
    for packet in driver(recording, start_us - 100_000):
        # An empty packet shows no time, so say what time it is.
        for estimate in tracker.push(packet) if len(packet) else tracker.advance(packet.end_us):
            position = "{:8.2f} {:8.2f} {:8.2f}".format(*estimate.T_map_camera[:3, 3])
            print(
                f"{estimate.t_us / 1e6:.3f} s  {estimate.status:<9} {position}  "
                f"sigma {estimate.sigma_m:.2f} m  latency {tracker.latency_ms:.0f} ms  {estimate.reason}"
            )
    tracker.close()
    print(f"{tracker.skipped_steps} poses were skipped.")


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
