"""Files of poses over time."""
