"""From LiDAR scans to a map. Start at `build.py`."""
