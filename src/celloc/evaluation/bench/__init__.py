"""Speed on the user's machine, on simulated recordings."""
