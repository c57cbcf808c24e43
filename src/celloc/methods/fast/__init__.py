"""The default method: per-point likelihood maps, summed under a pose."""
