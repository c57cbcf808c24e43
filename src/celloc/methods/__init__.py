"""Ways to turn events, a map and a guess into a pose."""
