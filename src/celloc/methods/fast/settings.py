"""What defines a `fast` model. The checkpoint holds all of it, because its judge was fitted under these values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    """The size of one run of the sampler."""

    islands: int
    particles: int
    rounds: int


@dataclass(frozen=True)
class WideSearchSettings:
    """The search of the whole prior, at half size. Pixels are those of that image."""

    points: int = 300
    fine_points: int = 600
    first: Effort = Effort(4, 256, 8)
    near: Effort = Effort(1, 200, 5)
    rival: Effort = Effort(3, 256, 8)
    max_renders: int = 3
    """After the first, from each start."""
    settled_pixels: float = 8.0
    """An answer this near to the pose that the map was rendered from is not rendered again."""
    rival_pixels: float = 8.0
    """A pose this far from the answer contradicts it."""
    min_starts: int = 3
    max_starts: int = 10
    renders_per_start: float = 2.5
    """On average. No further start is made once they are spent."""
    prior_pixels_per_start: float = 15.0
    changed_view_share_of_depth: float = 0.1
    """A guess that may be this far off shows another view than the truth, so a weak answer gets nine starts."""
    convincing_score: float = 3.6
    convincing_lead: float = 0.05
    """With that score and this lead over its rival, an answer needs no other start."""
    first_rendering_may_convince: bool = False
    """Whether such an answer needs no second rendering either, unless the view may have changed."""
    contending_share: float = 0.05
    """Poses whose scores are within this share of the best are each matched at full size, which decides."""
    max_contenders: int = 3


@dataclass(frozen=True)
class SolverSettings:
    wide: WideSearchSettings = WideSearchSettings()
    narrow_prior_pixels: float = 18.0
    """A prior that moves the image by less than this needs no wide search. It grows with a view wider than VGA."""
    after_wide_pixels: float = 10.0
    """How far from the wide search's answer the local search looks."""
    rematch_share_of_depth: float = 0.015
    """An answer further than this from where the map was rendered is matched once more: it is drawn toward there."""
    second_match_share_of_limits: float = 0.0
    """An answer whose three sigmas reach this share of what is wrong is averaged with a second, mirrored match."""
    weak_fine_score: float = 0.0
    """A match that scores less is made again in a smaller view, where the map's noise is fewer pixels."""
    prior_widening: float = 1.4
    """A factor on the prior's covariance: guesses are not always as good as users say."""
    nats_per_score: float = 60.0
    """A score is a mean over points that err together; this many times it serves as a log likelihood."""
    coarse_points: int = 300
    coarse_reach_pixels: float = 32.0
    local: Effort = Effort(1, 160, 5)
    fine_points: int = 1500
    fine_reach_pixels: float = 10.0


@dataclass(frozen=True)
class CovarianceSettings:
    """The terms of a match's covariance, fitted by likelihood on the validation scenes."""

    hessian_share: float = 0.009
    """Of the inverse Hessian of the fine score."""
    object_share: float = 0.0
    """Of the same, without the one object that fixes the position best."""
    scatter_share: float = 0.0
    """Of the squares of the pulls that the regions of the image have on the answer."""
    shift_share: float = 0.08
    """Of the square of the step from the coarse answer to the fine one."""
    disagreement_share: float = 0.25
    """Of the square of the step between two matches of one window."""
    weakness_power: float = 0.0
    """All the terms above are divided by this power of the fine score."""
    common_pixels: float = 0.15
    """An error that all points have in common, as from a real calibration."""
    intrinsics_share: float = 0.009
    """Of the inverse Hessian by the intrinsics, for their own covariance."""

    def shares(self, fine_score: float) -> dict[str, float]:
        """The factor of each term of a pose's covariance."""
        fitted = {
            "hessian": self.hessian_share,
            "object": self.object_share,
            "scatter": self.scatter_share,
            "shift": self.shift_share,
            "disagreement": self.disagreement_share,
        }
        weakness = fine_score**-self.weakness_power
        return {name: weakness * share for name, share in fitted.items()} | {"common": self.common_pixels**2}


@dataclass(frozen=True)
class FastSettings:
    channels: tuple[int, int, int, int] = (16, 32, 48, 80)
    """Widths of the encoders at strides 2, 4, 8 and 16. The first two are also the lengths of the descriptors."""
    blocks: tuple[int, int, int] = (1, 1, 1)
    """Residual blocks at strides 4, 8 and 16."""
    surfaces: bool = False
    """Whether the map is shown as surfaces, with its intensity, and not only as points."""
    events_per_pixel: float | None = None
    """Of a window that holds more than this, only the latest part is used."""
    lead_us: int = 0
    """The end of a window that is left out, since the network sees a moving edge a little ahead of its events. That
    hardly grows with the speed, so the two cancel on average, and a fit of the time offset finds the lead alone."""
    max_pixels: int = 640 * 480
    """Larger sensors are scaled down to this."""
    min_pixels: int = 400 * 300
    """Smaller sensors are scaled up toward this."""
    max_enlargement: float = 1.5
    patches_gap_pixels: float | None = None
    """Where the points of a thinned map would lie further apart than this, each is drawn as a patch of surface."""
    widest_gap_pixels: float | None = None
    """Where those of another map would lie further apart than this, the matches are made in a smaller view."""
    crop: tuple[int, int] = (256, 144)
    """Width and height of a training image; multiples of 16."""
    learning_rate: float = 5e-3
    fixed_statistics: bool = False
    """Whether training leaves the batch norms' statistics as they are. Small batches of one site would skew them."""
    solver: SolverSettings = SolverSettings()
    covariance: CovarianceSettings = CovarianceSettings()
