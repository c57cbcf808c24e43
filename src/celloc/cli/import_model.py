"""celloc import-model"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

from celloc.errors import InputError


def run(
    model: str,
    /,
    out: Path,
    scene: str | None = None,
    system: Literal["evloc", "lear", "cell"] | None = None,
    ceiling: float | None = None,
    crop: tuple[int, int] | None = None,
    completion: Literal["sparse", "partial", "full"] | None = None,
    filters: Literal["contrast-trail", "isolated", "newer", "none"] | None = None,
    binning: int | None = None,
    undistort: bool | None = None,
) -> None:
    """Convert the weights of the published EVLoc, LEAR or CELL code, or a model of celloc 0.1, for --model.

    A .safetensors model needs only --out, and then runs without PyTorch if it is a `fast` one.

    A .pth does not say how its inputs were made. Name the scene that it was trained on, or give --ceiling, --crop,
    --completion and --filters. A flag wins over the scene. Example:

        celloc import-model best_model.pth --scene falcon_indoor_flight --out indoor.safetensors

    Args:
        model: The file that the authors' code or celloc saved. Pickled code in it is never run.
        out: The model to write; it must not exist yet.
        scene: One of the paper's M3ED scenes, or m3ed-indoor, m3ed-day, m3ed-night or dsec.
        system: By default the largest that the file holds. `lear` leaves out a confidence head that was not trained.
        ceiling: The depth in metres that the input is divided by (their --max_depth).
        crop: The width and height of the network's input.
        completion: The depth completion.
        filters: The kind of event image. In their names, contrast-trail is ours_denoise_stc_trail, isolated is
            ours_denoise and newer is ours.
        binning: Sensor pixels to one input pixel on each axis. By default the most that still covers the crop.
        undistort: Whether training saw undistorted events: True for dsec, False for M3ED, and True without a scene.
    """
    from celloc.methods.cell.importing import imported, read_pth, system_of
    from celloc.methods.cell.settings import preset, published
    from celloc.methods.checkpoint import load_trainable, model_path, save_model

    if out.exists():
        raise InputError(f"{out}: it exists already. Remove it, or give another --out.")
    if model_path(model).suffix == ".safetensors":
        save_model(load_trainable(model), out)
        print(f"Wrote {out}.")
        return

    pth = Path(model)
    needed = {"ceiling": ceiling, "crop": crop, "completion": completion, "filters": filters}
    missing = [f"--{name}" for name, value in needed.items() if value is None]
    if scene is None and missing:
        raise InputError(f"{pth}: a .pth does not hold its input recipe. Give --scene, or add {', '.join(missing)}.")

    weights = read_pth(pth)
    found = system_of(weights, pth)
    chosen = system or found
    settings = preset(chosen) if scene is None else published(chosen, scene)
    flags = {"ceiling": ceiling, "crop": crop, "completion": completion, "binning": binning, "undistort": undistort}
    changes: dict = {name: value for name, value in flags.items() if value is not None}
    if filters is not None:
        changes["noise_filters"] = filters == "contrast-trail"
        changes["clear_isolated"] = filters == "isolated"
        changes["erase"] = "newer" if filters == "newer" else "all"
    recipe = replace(settings.inputs, **changes)
    # The published code always smooths what it completes.
    recipe = replace(recipe, smooth_partial=recipe.completion == "partial")
    save_model(imported(weights, replace(settings, inputs=recipe), pth), out)
    print(f"Wrote {out}: {chosen}, with the input recipe")
    for name, value in asdict(recipe).items():
        print(f"  {name}: {'automatic' if value is None else value}")
