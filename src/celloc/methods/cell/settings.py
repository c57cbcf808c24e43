"""Everything that can be chosen about the paper's method. Each row of the paper's tables is one of these settings."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args, get_origin

from celloc.errors import InputError
from celloc.methods.cell.completion import Completion

Preset = Literal["evloc", "lear", "cell", "cell-small"]
Selection = Literal["all", "floor0", "floor0.5", "median", "top10"]
Refinement = Literal["off", "uniform", "confidence", "both"]
GammaScales = Literal["sharpness", "log_partition"]

STRIDE = 8
MIN_SIDE = 64
MAX_CROP_PIXELS = 1280 * 960


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise InputError(rule)


def _check_choices(settings: Any) -> None:
    for field in fields(settings):
        if get_origin(field.type) is Literal:
            value = getattr(settings, field.name)
            choices = get_args(field.type)
            _require(value in choices, f"The {field.name} is {value!r}. Use one of {', '.join(choices)}.")


@dataclass(frozen=True)
class Architecture:
    """The network."""

    edges: bool = True
    """LEAR's edge branch."""
    confidence: bool = True
    """CELL's confidence head (Eq. 1)."""
    width: float = 1.0
    """Scales every layer. 1 is the paper's network; 0.125 to 0.25 trains on a CPU."""

    def __post_init__(self) -> None:
        _require(0 < self.width <= 2, f"The network's width is {self.width}. Give one above 0 and at most 2.")

    def channels(self, published: int) -> int:
        """The width of a layer that has this many channels in the paper's network."""
        return max(8, 4 * round(published * self.width / 4))

    @property
    def edge_widths(self) -> list[int]:
        """The edge encoder's channels at scales 1 to 1/16."""
        hidden = self.channels(128)
        return [self.channels(64), hidden, 2 * hidden, 4 * hidden, 4 * hidden]


@dataclass(frozen=True)
class Recipe:
    """How events and the map become the network's two images."""

    crop: tuple[int, int] = (480, 360)
    """Width and height of the images, after binning: multiples of 8, at least 64."""
    binning: int | None = None
    """Sensor pixels to one image pixel, on each axis. By default the most that still covers the crop."""
    ceiling: float = 50.0
    """Metres: depth is divided by this, and farther points are left out."""
    completion: Completion = "partial"
    """Depth completion (Table V)."""
    relief: bool = False
    """Not in the paper: show each depth against its surroundings. Outlines then stand out from the first step."""
    smooth_partial: bool = False
    """Follow partial completion with median and bilateral filters, as CELL's code does."""
    noise_filters: bool = False
    """The contrast and trail filters."""
    erase: Literal["all", "newer"] = "all"
    """What an event fades around it: all values, or only those at least as new as its own pixel's."""
    clear_isolated: bool = False
    """EVLoc's rule: clear a pixel whose 3x3 neighbourhood is under 70% active."""
    undistort: bool = True
    """Off takes the sensor for a pinhole camera, as the published code does on M3ED."""

    def __post_init__(self) -> None:
        _check_choices(self)
        width, height = self.crop
        _require(
            min(self.crop) >= MIN_SIDE and width % STRIDE == height % STRIDE == 0 and width * height <= MAX_CROP_PIXELS,
            f"The crop is {width}x{height}. Give multiples of {STRIDE}, from {MIN_SIDE}x{MIN_SIDE} to 1280x960.",
        )
        _require(self.binning is None or 1 <= self.binning <= 128, f"The binning is {self.binning}. Give 1 to 128.")
        _require(1 <= self.ceiling <= 1000, f"The depth ceiling is {self.ceiling} m. Give one from 1 to 1000.")


@dataclass(frozen=True)
class Inference:
    """What can be changed without training again."""

    iterations: int = 24
    """Flow updates (Table VII)."""
    selection: Selection = "floor0"
    """Which correspondences go to the solver (Tables II and III). Without a confidence head, all do."""
    refinement: Refinement = "both"
    """Edge refinement (Eq. 8) and its weights (Table IV). It needs the edge branch."""
    threshold: float = 12.0
    """RANSAC's inlier threshold, in pixels."""
    anchor: float = 300.0
    """a_w of Eq. 8."""
    passes: int = 1
    """Not in the paper: run the network again from its own answer, this many times in all."""
    follow_outlines: bool = False
    """Not in the paper: end by moving the pose to where the map's outlines lie best on the events."""
    published_rounding: bool = False
    """The published code's mistakes: the flow is cut to whole pixels, toward zero, and fx stands in for fy."""

    def __post_init__(self) -> None:
        _check_choices(self)
        _require(self.iterations >= 1, f"The number of iterations is {self.iterations}. Give 1 or more.")
        _require(self.passes >= 1, f"The number of passes is {self.passes}. Give 1 or more.")
        _require(self.threshold > 0 and self.anchor > 0, "The inlier threshold and the anchor must be positive.")


@dataclass(frozen=True)
class Training:
    """The losses, the optimizer and the augmentation."""

    iterations: int = 12
    """Flow updates. The confidence head reads four states spread evenly over them, also at test time."""
    supervision: Literal["pose", "flow_error"] = "pose"
    """What teaches the confidence head: Eq. 5 or Eq. 2 (Table II)."""
    weight_flow_by_confidence: bool = True
    """Eq. 6."""
    flow_weight: float = 1.0
    """Alpha."""
    edge_weight: float = 100.0
    """Beta."""
    confidence_weight: float = 0.1
    """Lambda."""
    matching_weight: float = 0.0
    """Not in the paper: a loss on the correlation itself, with which a short run learns to match much sooner."""
    gamma: float = 1.5
    """The weight of the log-partition term in Eq. 5."""
    gamma_scales: GammaScales = "sharpness"
    """Eq. 5 to the letter is "log_partition", which rewards weight on outliers; "sharpness" leaves that part out."""
    regression_weight: float = 20.0
    """The weight of the error of the solved pose; 0 leaves Eq. 5 alone."""
    warm_up_steps: int = 300
    """The confidence loss rises from nothing over this many steps."""
    tau: float = 10.0
    """Eq. 2's scale, in pixels."""
    eta: float = 0.5
    """Eq. 2's regularization."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """The paper's is AdamW. Muon, which has its own weight decay, suits short runs of small networks."""
    learning_rate: float = 4e-5
    """The peak of the one-cycle schedule. Small networks need about 1e-3."""
    weight_decay: float = 5e-5
    augment: bool = True
    """Mirror, roll of up to 5 degrees, and a random crop."""
    nearest_guess: float = 1.0
    """Not in the paper: each guess's offset is scaled by a factor from this to 1, as later passes start closer."""

    def __post_init__(self) -> None:
        _check_choices(self)
        _require(self.iterations >= 1, f"The number of iterations is {self.iterations}. Give 1 or more.")
        _require(min(self.tau, self.eta, self.learning_rate) > 0, "Tau, eta and the learning rate must be positive.")
        _require(0 <= self.nearest_guess <= 1, f"The nearest guess is {self.nearest_guess}. Give one from 0 to 1.")


@dataclass(frozen=True)
class CellSettings:
    network: Architecture = Architecture()
    inputs: Recipe = Recipe()
    inference: Inference = Inference()
    training: Training = Training()


# For runs of minutes to hours. Eq. 6 is off: it starves the near points of a network that cannot match yet.
_SMALL = CellSettings(
    Architecture(width=0.125),
    Recipe(crop=(128, 96), relief=True),
    Inference(iterations=4, threshold=3.0, passes=3, follow_outlines=True),
    Training(
        iterations=3,
        weight_flow_by_confidence=False,
        edge_weight=10.0,
        matching_weight=5.0,
        optimizer="muon",
        learning_rate=3e-3,
        nearest_guess=0.3,
    ),
)

_M3ED_DAY = Recipe(crop=(512, 288), ceiling=100.0, noise_filters=True)
RECIPES = {
    "m3ed-indoor": replace(_M3ED_DAY, ceiling=10.0),
    "m3ed-day": _M3ED_DAY,
    "m3ed-night": Recipe(crop=(960, 600), ceiling=100.0, erase="newer"),
    "dsec": Recipe(crop=(480, 360), ceiling=50.0, erase="newer"),
}
SCENE_KINDS = {
    "car_forest_into_ponds": "m3ed-day",
    "car_urban_day_penno": "m3ed-day",
    "falcon_outdoor_day_penno_parking": "m3ed-day",
    "falcon_indoor_flight": "m3ed-indoor",
    "spot_indoor_building": "m3ed-indoor",
    "spot_forest_road": "m3ed-day",
    "falcon_forest_into_forest": "m3ed-day",
    "spot_outdoor_day_penno": "m3ed-day",
    "spot_outdoor_night_penno": "m3ed-night",
}


def scene_recipe(scene: str) -> Recipe:
    """The paper's recipe for one of its M3ED scenes, or for a key of `RECIPES`."""
    kind = SCENE_KINDS.get(scene, scene)
    _require(kind in RECIPES, f"The scene {scene!r} is not known. Use one of {', '.join([*RECIPES, *SCENE_KINDS])}.")
    return RECIPES[kind]


def preset(name: Preset, recipe: Recipe | None = None, width: float = 1.0) -> CellSettings:
    """One of the three systems of Table I, or `cell-small`. EVLoc and LEAR always take sparse depth."""
    _require(name in get_args(Preset), f"The preset {name!r} is not known. Use {', '.join(get_args(Preset))}.")
    recipe = recipe or Recipe()
    if name == "cell-small":
        return replace(_SMALL, inputs=replace(recipe, crop=_SMALL.inputs.crop, relief=True))
    if name == "cell":
        return CellSettings(Architecture(width=width), recipe)
    recipe = replace(recipe, completion="sparse")
    if name == "evloc":
        recipe = replace(recipe, noise_filters=False, erase="all", clear_isolated=True)
    network = Architecture(edges=name == "lear", confidence=False, width=width)
    return CellSettings(network, recipe, Inference(selection="all", refinement="off"))


def published(name: Preset, scene: str) -> CellSettings:
    """A preset with the input recipe of its authors' code, which is what their weights were trained on."""
    settings = preset(name, scene_recipe(scene))
    recipe = settings.inputs
    if scene == "dsec":
        recipe = replace(recipe, completion="sparse")
    else:
        crop = (960, 600) if name == "evloc" else recipe.crop
        recipe = replace(recipe, crop=crop, smooth_partial=name == "cell", undistort=False)
    return replace(settings, inputs=recipe)
