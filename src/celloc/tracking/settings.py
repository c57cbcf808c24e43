"""What a track assumes of the camera's motion and of each source's errors. Pairs are for position, then rotation.

Lengths that scale with the scene are shares of its depth. The values come from simulation and from data sheets.
"""

from dataclasses import dataclass

STEP_US = 50_000
"""A track is brought up to date this often, whatever the rate of its poses."""


@dataclass(frozen=True)
class ProcessNoise:
    """Singer's model: an acceleration is random, and lasts a while."""

    acceleration: tuple[float, float] = (1.5, 0.7)
    """The least sigma, in m/s² and rad/s². It rises to what the camera has lately been seen to do."""
    most_acceleration: tuple[float, float] = (15.0, 30.0)
    acceleration_lasts_s: float = 0.5
    jolt_s: float = 0.02
    """As much acceleration again comes in jolts of this length."""
    unknown_turn_rate: float = 1.0
    unknown_speed: tuple[float, float] = (2.0, 15.0)
    """The bounds of an unknown speed's sigma, which is otherwise one depth a second."""
    setting_off: tuple[float, float] = (0.2, 0.1)
    """The sigma of the velocity at the end of a stop."""
    stop_share: float = 0.6
    """When the events cease at speed, the camera may have stopped: the sigma of that, as a share of the speed."""
    coasts_s: float = 1.5
    """After this long with no sensor at all, the velocity is no guide, and dies away as fast."""


@dataclass(frozen=True)
class EventOdometrySettings:
    slice_pixels: tuple[float, float] = (8.0, 28.0)
    """The least and the most that the image should move during a slice."""
    longest_slice_us: int = 150_000
    most_slices: int = 4
    """In one step."""
    slice_events_a_pixel: tuple[float, float] = (0.08, 1.0)
    """A slice is made longer until it has the first, and is not made longer once it has the second."""
    least_inliers: int = 20
    keyframe_inlier_share: float = 0.6
    """A keyframe is replaced when it keeps less than this share of its first inliers..."""
    keyframe_baseline: float = 0.12
    """...or the camera has moved this share of the depth."""
    collapsed_inlier_share: float = 0.48
    """An alignment fails if it has less than this share of the fewest inliers of the last three."""
    least_resemblance: float = 0.05
    """After a failure it is another view if its patches correlate less than this with the keyframe's..."""
    kept_resemblance: float = 0.65
    """...or, if it has as many events, less than this share of what the last slice's did."""
    variance_scale: float = 2.0
    """Features' errors are not independent."""
    step_scale_sigma: float = 0.02
    """The error in the length of a single step. Set too low, the estimator explains it by shrinking the scale."""
    step_sigma: tuple[float, float] = (0.004, 0.004)
    """Across a step, as a share of it; and in radians for each depth travelled or radian turned."""
    drift_sigma: tuple[float, float] = (0.007, 0.003)
    """The same two, of the error that lasts."""
    rough_step_sigma: tuple[float, float] = (0.25, 0.05)
    """`step_sigma` while the pose is too rough for the map's depths to be those of the features."""
    rough_sigma: tuple[float, float] = (0.08, 0.03)
    """A pose is that rough above this share of the depth, or these radians."""
    holding_sigma: float = 0.03
    """The surfaces hold the worst axis of a position only while its sigma is under this share of the depth."""
    harmless_ghost_share: float = 0.08
    """Any greater share of features behind near things that have gone is added to `step_sigma`."""
    ghosts_last_depths: float = 0.5
    view_scale_sigma: float = 0.015
    """The error in scale that comes with the things in view."""
    view_scale_lasts_depths: float = 0.4
    scale_sigma: float = 0.011
    """A map's points scatter about their surfaces, and the nearest are seen, so all depths err alike for a while."""
    scale_lasts_depths: float = 30.0
    surface_sigma: tuple[float, float] = (0.006, 0.007)
    """How far from the true pose the surfaces in view fit best, as a share of the depth and in radians."""
    surface_lasts_depths: float = 6.0


@dataclass(frozen=True)
class ImuNoise:
    """Densities, as in Kalibr's files: those of a cheap part on a vehicle that shakes."""

    gyro: float = 2e-3
    gyro_per_rate: float = 5e-3
    """For each rad/s, as from errors of scale and of the extrinsic."""
    accel: float = 0.04
    gyro_random_walk: float = 1e-4
    accel_random_walk: float = 0.08
    """Far above any part's, so that what a few bad slices of odometry have taught it is soon forgotten."""
    gyro_bias: float = 0.05
    accel_bias: float = 0.3
    gravity: float = 2.5
    """m/s² across gravity's first reading, which includes the camera's own acceleration."""
    time_offset_s: float = 0.01
    longest_gap_us: int = 60_000
    """Between samples; and half as long after the last."""
    still: tuple[float, float] = (0.25, 0.015)
    """The most acceleration and turn rate of a camera that stands."""


@dataclass(frozen=True)
class WheelNoise:
    """For the user's odometry, of whatever kind."""

    per_root_metre: tuple[float, float] = (0.015, 0.003)
    per_root_radian: tuple[float, float] = (0.01, 0.02)
    per_root_second: tuple[float, float] = (0.004, 0.002)
    scale_sigma: float = 0.04
    turn_bias_sigma: float = 0.008
    """rad/s."""
    errors_last_s: float = 60.0
    latest_us: int = 600_000
    """How far it may lag behind the events."""


@dataclass(frozen=True)
class SearchSettings:
    interval_us: int = 100_000
    carried_interval_us: int = 150_000
    """While the track is confirmed and the events' odometry follows it..."""
    relaxed_interval_us: int = 300_000
    """...and while its sigma is also under `relaxed_share` of what trust allows."""
    relaxed_share: float = 0.55
    fresh_us: int = 20_000
    """The end of a window must show motion for this long."""
    audit_interval_us: int = 2_000_000
    """A narrow search cannot see a better pose further off, so a wide one takes its place this often..."""
    doubt_interval_us: int = 500_000
    """...or this often, while the track is not confirmed..."""
    lost_interval_us: int = 1_000_000
    """...or this often, once it is lost and its eager searches have found nothing."""
    eager_searches: int = 4
    """How many wide searches a vague track makes at full rate."""
    displacement: tuple[float, float] = (0.2, 0.4)
    """The map is rendered from beside the prediction, by this share of the error that is wrong: least and most."""
    narrow_pixels: float = 17.0
    """A narrow search's prior moves a VGA image by about this much, which one rendering covers."""
    room: float = 1.0
    """Its sigma where the image would hardly change, as a share of the error that is wrong..."""
    widest_turn: float = 0.05
    """...and in radians."""
    sharp_sigma: tuple[float, float] = (0.013, 0.018)
    """A track is vague beyond this share of the depth, or these radians."""
    least_wide_metres: float = 0.2
    widest_metres: tuple[float, float] = (0.7, 2.0)
    """In a room, and outdoors."""
    widest_degrees: float = 15.0
    likely_stop_us: int = 1_500_000
    """A longer silence is more likely a stop than a blackout."""


@dataclass(frozen=True)
class MatchNoise:
    view_share: float = 0.4
    """The share of a match's variance that its neighbours repeat until the view has changed."""
    view_lasts_depths: float = 0.7
    lasting_share: float = 0.35
    """The share that lasts much longer."""
    lasts_depths: float = 20.0
    least_sigma: tuple[float, float] = (0.0016, 0.0012)
    """Of the lasting error, as from the calibration: a share of the depth, and radians."""
    ghost_sigma: float = 1.5
    """A match is drawn to near things that have gone: by their share of the view, times this many wrong errors."""
    least_fit: float = 0.05
    """A match's variance is divided by the probability that it fits, down to this."""
    learning_rate: float = 0.2
    """Of the running means over matches."""
    most_scatter: float = 9.0
    harmless_share: float = 0.4
    """A match within this share of the error that is wrong is never a contradiction."""
    stray_share: float = 0.8
    """One within this share is a contradiction only if the next is too."""
    echo_learning_rate: float = 0.3
    most_echo: float = 0.7
    """Matches that follow more of their displacement than this say nothing along it."""
    usually_free_share: float = 0.4
    """A direction stays free while this share of the recent matches left one free..."""
    free_sigma: float = 5.0
    """...by this many times the error that is wrong."""


@dataclass(frozen=True)
class TrustSettings:
    """Support is the log odds that the track is at the right place. Fit is a match's probability of that."""

    confirmed: float = 3.0
    refuted: float = -2.0
    least_support: float = -3.0
    most_support: float = 6.0
    most_from_a_match: float = 2.0
    against: float = 0.7
    """What a match costs that does not fit, or is weak and contradicts the track."""
    independence: float = 0.5
    """The share of a match's evidence that its neighbours have not already given."""
    strong_fit: float = 0.98
    fit_to_confirm: float = 0.65
    """A match that fits worse than this counts against a track that is not confirmed..."""
    fit_to_keep: float = 0.25
    """...and this, against one that is: odometry has brought that one here from the right place."""
    refuting_fit: float = 0.05
    """One that fits worse than this suspends it: a tiled floor can lead odometry from any place to another."""
    lost_share: float = 8.0
    """A track is lost when its sigma is this many times what trust allows."""
    broken_view_share: float = 1.5
    """When the view changes abruptly, the sigma grows by this many times what trust allows."""
    hindsight_us: int = 3_000_000
    """How far back a confirmation vouches for a smoothed track."""


@dataclass(frozen=True)
class StopSettings:
    halting_speed: float = 0.12
    """Depths and radians a second. Events that cease at a higher speed mean a blackout."""
    creeping_speed: float = 0.025
    """Above this, the camera must also have been slowing down."""
    speed_known_us: int = 600_000
    """The speed must have been measured this recently."""
    noise_tolerance: float = 0.35
    least_noise_events: int = 10
    """In a step. A sensor that is more silent shows nothing."""
    passer_by_share: float = 0.5
    """Motion in more of the image than this is the camera's own, whatever the other sensors feel."""
    standing_sigma: tuple[float, float] = (0.005, 0.002)
    """Of a halted camera's velocity."""


@dataclass(frozen=True)
class TrackerSettings:
    motion: ProcessNoise = ProcessNoise()
    events: EventOdometrySettings = EventOdometrySettings()
    imu: ImuNoise = ImuNoise()
    wheels: WheelNoise = WheelNoise()
    searches: SearchSettings = SearchSettings()
    matches: MatchNoise = MatchNoise()
    trust: TrustSettings = TrustSettings()
    stops: StopSettings = StopSettings()
