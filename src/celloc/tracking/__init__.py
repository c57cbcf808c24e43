"""Following a moving camera from one guess. Touches no file."""
