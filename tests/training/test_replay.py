from itertools import islice

import torch

from celloc.methods.checkpoint import save_model
from celloc.training.models import starting_model
from celloc.training.replay import replayed


def test_a_replay_buffer_keeps_the_latest_examples_whole():
    fresh = ({"a": torch.arange(4) + 4 * i, "b": -(torch.arange(4) + 4 * i)} for i in range(12))
    batches = replayed(fresh, 10, torch.device("cpu"))
    for batch in batches:
        assert torch.equal(batch["a"], -batch["b"])
        if batch["a"].max() >= 44:
            break
    assert set(torch.cat([batch["a"] for batch in islice(batches, 200)]).tolist()) == set(range(38, 48))


@torch.no_grad()
def test_a_model_that_gains_inputs_and_blocks_starts_as_it_was(tmp_path):
    small = starting_model("fast", None, ["channels=8,16,16,16", "blocks=1,1,1", "surfaces=false"], None, 0).eval()
    save_model(small, tmp_path / "small.safetensors")
    grown = starting_model(None, str(tmp_path / "small.safetensors"), ["blocks=1,2,2", "surfaces=true"], None, 1).eval()
    image = torch.rand(1, 32, 32, 12)
    assert torch.allclose(grown.depth_encoder(image)[0], small.depth_encoder(image[..., :8])[0], atol=1e-5)
