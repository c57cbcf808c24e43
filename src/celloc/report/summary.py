"""A run in a few sentences: the same in the terminal, in run.json and on the page."""

import re
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.limits import WRONG_DEGREES, is_wrong
from celloc.metrics import ACCURATE_DEGREES, ACCURATE_METRES
from celloc.report.results import Results

_NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")


@dataclass(frozen=True, eq=False)
class Reason:
    """Frames that are untrusted for one cause. Their own texts may differ in numbers; `text` is the first one's."""

    status: str
    text: str
    frames: list[int]

    def __str__(self) -> str:
        return f"{len(self.frames)} {self.status}: {self.text}"


def verdict(results: Results) -> str:
    return " ".join([headline(results), *accuracy(results)])


def headline(results: Results) -> str:
    trusted = int(results.trusted.sum())
    frames = len(results)
    counts = f"{trusted} of {frames} poses {'is' if trusted == 1 else 'are'} trusted."
    if not trusted:
        counts = f"No pose is trusted, of {frames}."
    if results.planned is None:
        return counts
    return f"Interrupted after {frames} of {results.planned} frames. {counts}"


def accuracy(results: Results) -> list[str]:
    """Of the trusted poses or, without any, of the solved ones."""
    described = _described(results)
    if not described.any():
        return []
    count = int(described.sum())
    compared = described & results.compared
    poses = f"{count} {'trusted' if results.trusted.any() else 'solved'} {'pose' if count == 1 else 'poses'}"
    if not compared.any():
        sigma = f"The median sigma of the {poses} is {_sizes(np.median(results.sigmas[described], axis=0))}."
        return [sigma] if results.truth is None else [f"The truth covers none of the {poses}.", sigma]
    errors = results.errors[compared]
    median = _sizes(np.median(errors, axis=0))
    if len(errors) == count:
        opening = f"The median error of the {poses} is {median}"
    else:
        opening = f"The truth covers only {len(errors)} of the {poses}. Their median error is {median}"
    accurate = np.count_nonzero((errors < [ACCURATE_METRES, ACCURATE_DEGREES]).all(axis=1))
    bounds = f"{100 * ACCURATE_METRES:g} cm and {ACCURATE_DEGREES:g} deg"
    sentences = [f"{opening}, with {accurate} of {len(errors)} within {bounds}."]
    if wrong := wrong_frames(results):
        poses = "pose is" if len(wrong) == 1 else "poses are"
        limit = f"{100 * results.limits_m[wrong].min():.0f} cm or {WRONG_DEGREES:g} deg"
        sentences.append(f"{len(wrong)} trusted {poses} wrong: past {limit}.")
    return sentences


def wrong_frames(results: Results) -> list[int]:
    """Those that are trusted, and past their limits."""
    metres, degrees = results.errors.T
    frames = np.flatnonzero(results.trusted & results.compared).tolist()
    return [index for index in frames if is_wrong(metres[index], degrees[index], results.limits_m[index])]


def worst_frame(results: Results) -> int | None:
    """Among the poses that `accuracy` describes."""
    return results.worst(_described(results))


def worst_sentence(results: Results, clock_origin_s: int = 0) -> str:
    if (worst := worst_frame(results)) is None:
        return ""
    kind = "trusted" if results.trusted[worst] else "solved"
    place = f"frame {worst + 1}, at {results.t_us[worst] / 1e6 - clock_origin_s:.3f} s"
    if results.compared[worst]:
        return f"The worst {kind} pose is {place}: {_sizes(results.errors[worst])} off."
    return f"The least certain {kind} pose is {place}: its sigma is {_sizes(results.sigmas[worst])}."


def reasons(results: Results, most: int) -> list[Reason]:
    """The commonest causes, and then one entry for all the others: every untrusted frame is in exactly one."""
    grouped: dict[tuple[str, str], Reason] = {}
    for index in np.flatnonzero(~results.trusted).tolist():
        estimate = results.estimates[index]
        cause = (estimate.status, _NUMBER.sub("#", estimate.reason))
        grouped.setdefault(cause, Reason(estimate.status, estimate.reason, [])).frames.append(index)
    ranked = sorted(grouped.values(), key=lambda reason: -len(reason.frames))
    if len(ranked) <= most:
        return ranked
    others = ranked[most - 1 :]
    frames = sorted(index for reason in others for index in reason.frames)
    return [*ranked[: most - 1], Reason("untrusted", f"{len(others)} other reasons, which frames.csv gives", frames)]


def _described(results: Results) -> Array:
    return results.trusted if results.trusted.any() else results.solved


def _sizes(metres_and_degrees: Array) -> str:
    metres, degrees = metres_and_degrees
    distance = f"{100 * metres:.1f} cm" if metres < 1 else f"{metres:,.2f} m"
    return f"{distance} and {degrees:.2f} deg"
