"""The expected numbers are the outputs of the authors' networks on these weights and inputs."""

import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from celloc.methods.cell.importing import imported, published_name
from celloc.methods.cell.method import Cell
from celloc.methods.cell.settings import preset

ITERATIONS = 5
PROBES = [0, 37, 90, 127], [135, 70, 3, 101]
# Flow x and y at the probes; then edge probability and confidence logit.
EXPECTED = {
    "evloc": [[-7.5393, -33.9559, -11.2769, 2.121], [14.6198, 61.8563, 14.645, 28.8838]],
    "cell": [
        [-12.1576, -30.4814, -5.7389, -5.8447],
        [23.3425, 73.7428, 20.3115, 41.1859],
        [0.0, 0.0, 1.0, 0.5032],
        [2.155, 5.4215, 2.1554, 1.7324],
    ],
}


def seeded(name, shape):
    """Values that depend only on the authors' name for a tensor."""
    values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if len(shape) == 4:
        return torch.tensor(values * 2 / np.sqrt(np.prod(shape[1:])), dtype=torch.float32)
    return torch.tensor(values / 10 + name.endswith(("weight", "running_var")), dtype=torch.float32)


def images():
    values = np.random.RandomState(0).uniform(-2, 1, (1, 3, 128, 136)).clip(0)
    return torch.tensor(values, dtype=torch.float32).split([1, 2], dim=1)


@pytest.mark.parametrize("name", ["evloc", "cell"])
def test_imported_weights_give_what_the_published_network_gives(name):
    settings = preset(name)
    with torch.device("meta"):
        state = Cell(settings).network.state_dict()
    shapes = {published_name(key, settings.network.edges): tensor.shape for key, tensor in state.items()}
    model = imported({key: seeded(key, shape) for key, shape in shapes.items()}, settings, Path("seeded.pth"))
    with torch.inference_mode():
        output = model.network(*images(), ITERATIONS)
    maps = [*output.flows[0][0], *([output.edges[0][0], output.confidence_logits[0]] if name == "cell" else [])]
    np.testing.assert_allclose([image[PROBES].numpy() for image in maps], EXPECTED[name], atol=1e-3)
