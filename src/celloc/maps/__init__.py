"""The point map and its depth images."""
