import torch

from celloc.methods.checkpoint import save_model
from celloc.training.models import starting_model
from celloc.training.replay import replayed


def test_a_replay_buffer_keeps_the_latest_examples_whole():
    fresh = ({"a": torch.arange(4) + 4 * i, "b": -(torch.arange(4) + 4 * i)} for i in range(12))
    batches = list(replayed(fresh, 10, torch.device("cpu")))
    assert len(batches) == 24
    for step, batch in enumerate(batches):
        assert torch.equal(batch["a"], -batch["b"])
        added = 4 * (step // 2 + 1)
        assert added - 10 <= batch["a"].min() and batch["a"].max() < added
    assert any(len(set((batch["a"] // 4).tolist())) > 1 for batch in batches)


@torch.no_grad()
def test_a_model_that_gains_inputs_and_blocks_starts_as_it_was(tmp_path):
    small = starting_model("fast", None, ["channels=8,16,16,16", "blocks=1,1,1", "surfaces=false"], None, 0).eval()
    save_model(small, tmp_path / "small.safetensors")
    grown = starting_model(None, str(tmp_path / "small.safetensors"), ["blocks=1,2,2", "surfaces=true"], None, 1).eval()
    image = torch.rand(1, 32, 32, 12)
    assert torch.allclose(grown.depth_encoder(image)[0], small.depth_encoder(image[..., :8])[0], atol=1e-5)
