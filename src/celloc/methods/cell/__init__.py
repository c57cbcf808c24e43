"""The paper's method and its baselines: CELL, LEAR and EVLoc."""
