"""celloc demo"""

from pathlib import Path


def run(out: Path = Path("celloc-demo")) -> int:
    """Simulate a kind of scene that the model has never seen, track a camera in it, and draw the result.

    Example: celloc demo --out demo/

    Args:
        out: The folder for the simulated files, the results and before_after.png.
    """
    from celloc.cli.main import NOTHING_TRUSTED
    from celloc.evaluation.demo import demonstrate

    return 0 if demonstrate(out).any_trusted else NOTHING_TRUSTED
