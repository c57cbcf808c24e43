"""Events, their sources and their images."""
