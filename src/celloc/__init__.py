"""Find an event camera's 6-DoF pose in a LiDAR map."""

import lazy_loader

# The names are in __init__.pyi. They load on first use, so that `celloc --help` need not wait for PyTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
