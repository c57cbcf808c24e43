from pathlib import Path

import pytest
import torch

from celloc import load_model
from celloc.cli.main import main
from celloc.methods.cell.importing import published_name
from celloc.methods.cell.method import Cell
from celloc.methods.cell.settings import preset

SCENE = ["--scene", "falcon_indoor_flight"]


def published_weights(name):
    """Constant tensors, which are stored as one number each, under the authors' names."""
    with torch.device("meta"):
        state = Cell(preset(name)).network.state_dict()
    names = [f"module.{published_name(key, name != 'evloc')}" for key in state]
    values = [torch.tensor(index).to(tensor.dtype).expand(tensor.shape) for index, tensor in enumerate(state.values())]
    return dict(zip(names, values, strict=True))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save(published_weights("evloc"), "evloc.pth")
    return tmp_path


def import_model(*flags, pth="evloc.pth"):
    return main(["import-model", pth, "--out", "model.safetensors", *flags])


def test_a_cell_file_gets_its_weights_and_the_published_recipe(folder):
    weights = published_weights("cell") | {"module.conf_cfg": torch.tensor([4, 1, 1, 1, 1])}
    torch.save(weights, "cell.pth")
    assert import_model(*SCENE, pth="cell.pth") == 0
    model = load_model("model.safetensors")
    recipe = model.settings.inputs
    assert (recipe.crop, recipe.ceiling, recipe.completion) == ((512, 288), 10, "partial")
    assert recipe.smooth_partial and recipe.noise_filters and not recipe.undistort
    assert torch.equal(model.network.head[2].weight, weights["module.conf_head.conv2.weight"])
    first = model.network.encoders.edges.stages[0][0].weight
    assert torch.equal(first, 255 * weights["module.fnet_lidar.edge_layer1.0.weight"])


def test_the_recipe_is_never_guessed_and_no_model_is_overwritten(folder, capsys):
    assert import_model("--ceiling", "30") == 2
    assert "--crop, --completion, --filters" in capsys.readouterr().err
    assert import_model("--ceiling", "30", "--crop", "320", "240", "--completion", "sparse", "--filters", "newer") == 0
    assert import_model(*SCENE) == 2
    recipe = load_model("model.safetensors").settings.inputs
    assert (recipe.crop, recipe.ceiling, recipe.erase, recipe.clear_isolated) == ((320, 240), 30, "newer", False)


class Touching:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def changed(name, tensor):
    return lambda path: torch.save(published_weights("evloc") | {f"module.{name}": tensor}, path)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.write_bytes(Path("evloc.pth").read_bytes()[:20_000]), "cut short"),
        (lambda path: path.write_text("<html>Sign in</html>"), "of another kind"),
        (lambda path: torch.save({"weights": Touching()}, path), "never run"),
        (lambda path: torch.save({"epoch": 3}, path), "state_dict"),
        (lambda path: torch.save({"fc.weight": torch.ones(3)}, path), "not the weights of"),
        (changed("cnet.conv1.weight", torch.ones(64, 2, 7, 7)), "cnet.conv1.weight is missing or of another size"),
        (changed("cnet.conv1.bias", torch.full((64,), torch.nan)), "not finite"),
    ],
)
def test_a_wrong_file_is_refused(folder, capsys, write, cause):
    write(Path("bad.pth"))
    assert import_model(*SCENE, pth="bad.pth") == 2
    message = capsys.readouterr().err
    assert "bad.pth" in message and cause in message
    assert not Path("ran").exists() and not Path("model.safetensors").exists()
