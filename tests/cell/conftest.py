import pytest
import torch

from celloc.methods.base import Sample


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def samples(recording):
    guesses = recording.guesses()
    return [
        Sample(recording.events.window(t_us), recording.point_map, recording.camera, recording.truth.at(t_us), guess)
        for t_us, guess in zip(guesses.t_us, guesses.poses, strict=True)
    ]
