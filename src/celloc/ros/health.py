"""What /diagnostics says."""

from dataclasses import dataclass
from typing import Literal

from celloc.localizer import Estimate


@dataclass(frozen=True)
class Health:
    level: Literal["ok", "warning", "error"]
    status: str
    """That of the estimate, or "waiting"."""
    message: str
    values: dict[str, str]


def health_of(estimate: Estimate | None, awaited: str, problems: list[str], figures: dict[str, float]) -> Health:
    """`awaited` says what is missing while there is no estimate, and `problems` which inputs cannot be used."""
    status = "waiting" if estimate is None else estimate.status
    reason = awaited if estimate is None else estimate.reason
    message = "; ".join([f"{status}: {reason}" if reason else status, *problems])
    numbers: dict[str, float | None] = dict(figures)
    for name in ("sigma_m", "sigma_deg", "probability", "since_confirmed_s"):
        numbers[name] = getattr(estimate, name, None)
    values = {"status": status} | {name: f"{value:.6g}" for name, value in numbers.items() if value is not None}
    if status in ("lost", "failed") or (problems and estimate is None):
        return Health("error", status, message, values)
    return Health("ok" if status == "ok" and not problems else "warning", status, message, values)
