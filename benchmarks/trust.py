"""Accuracy and trust on simulated queries that neither training nor calibration saw.

python benchmarks/trust.py --cache /tmp/celloc
"""

from pathlib import Path

import numpy as np
import tyro
from tabulate import tabulate
from validation_set import validation_queries

import celloc
from celloc.limits import WRONG_METRES
from celloc.metrics import ACCURATE_DEGREES, ACCURATE_METRES
from celloc.progress import progress
from celloc.training.trials import NO_RIGHT_ANSWER, ORDINARY, Answer, answer


def table(groups: dict[str, list[Answer]]) -> str:
    """Medians are over every query, trusted or not."""
    rows = []
    for name, answers in groups.items():
        trusted = [each for each in answers if each.estimate.trusted]
        row = {"Queries": name, "Count": len(answers), "Trusted": f"{len(trusted) / len(answers):.0%}"}
        row["Trusted but wrong"] = sum(each.wrong for each in trusted)
        if name not in NO_RIGHT_ANSWER and any(each.estimate.T_map_camera is not None for each in answers):
            errors = np.array([(each.metres, each.degrees) for each in answers])
            metres, degrees = np.median(errors, axis=0)
            row["Median"] = f"{100 * metres:.1f} cm, {degrees:.2f}°"
            row["Within 25 cm, 2°"] = f"{(errors < [ACCURATE_METRES, ACCURATE_DEGREES]).all(axis=1).mean():.0%}"
        if trusted and name not in NO_RIGHT_ANSWER:
            error, sigma = np.array([(each.metres, each.estimate.sigma_m) for each in trusted]).T
            row["Within 3σ"] = f"{np.mean(error <= 3 * sigma):.0%}"
            row["σ / error"] = f"{np.median(sigma) / np.median(error):.1f}"
            error, sigma = np.array([(each.degrees, each.estimate.sigma_deg) for each in trusted]).T
            row["Turn within 3σ"] = f"{np.mean(error <= 3 * sigma):.0%}"
        rows.append(row)
    return tabulate(rows, "keys", "github", disable_numparse=True)


def by_kind(answers: list[Answer]) -> dict[str, list[Answer]]:
    groups: dict[str, list[Answer]] = {}
    for each in answers:
        place = "indoors" if each.limit_metres < WRONG_METRES else "outdoors"
        groups.setdefault(f"{each.kind}, {place}" if each.kind == ORDINARY else each.kind, []).append(each)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def main(cache: Path, model: str = "fast", places: int = 24, seed: int = 2) -> None:
    method, queries = celloc.load_model(model), validation_queries(places, seed, cache)
    print(table(by_kind([answer(query, method) for query in progress(queries, "Solving")])))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
