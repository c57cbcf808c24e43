from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, label

from celloc import Camera, Events, Localizer, PointMap, load_model
from celloc.geometry.poses import change_between, invert, offset_pose, pose_distance, random_offsets, transform
from celloc.maps.render import depth_points
from celloc.methods.base import NoPose
from celloc.methods.cell import pnp
from celloc.methods.cell.inputs import Framing
from celloc.methods.cell.method import Cell
from celloc.methods.cell.prediction import Prediction
from celloc.methods.cell.refinement import refined
from celloc.methods.cell.selection import keep_probability, select
from celloc.methods.cell.settings import Inference, Recipe, Training, preset
from celloc.methods.cell.skeleton import skeleton
from celloc.methods.checkpoint import save_model
from celloc.methods.judge import Check, Judge

SETTINGS = replace(
    preset("cell", Recipe(crop=(384, 288), ceiling=15, completion="sparse"), width=0.05),
    inference=Inference(iterations=2, refinement="off"),
    training=Training(augment=False),
)


@pytest.fixture(scope="module")
def model():
    return Cell(SETTINGS).eval()


@pytest.fixture(params=["poselib", "opencv"])
def each_solver(request, monkeypatch):
    if request.param == "poselib":
        pytest.importorskip("poselib")
    else:
        monkeypatch.setattr(pnp, "find_spec", lambda name: None)


def predicting(model, sample, T_map_camera):
    """What a network would say that had the true edges, and a flow that is exact for this pose."""
    example = {name: value.numpy() for name, value in model.prepare(sample, np.random.default_rng(0)).items()}
    view, depth = Framing(sample.camera, SETTINGS.inputs).view, example["depth"][0] * SETTINGS.inputs.ceiling
    pixels, points = depth_points(depth, view)
    flow = np.zeros((*depth.shape, 2), np.float32)
    flow[depth > 0] = view.project(transform(invert(T_map_camera) @ sample.T_map_guess, points)) - pixels
    confidence = np.random.default_rng(0).uniform(0.1, 2, depth.shape)
    return Prediction(view, sample.T_map_guess, depth, example["events"], flow, 0.9 * example["edges"], confidence)


@pytest.mark.usefixtures("each_solver")
def test_exact_flow_gives_the_exact_pose(model, samples):
    sample = replace(samples[0], camera=replace(samples[0].camera, fy=1.1 * samples[0].camera.fx))
    prediction = predicting(model, sample, sample.T_map_camera)
    solution = model.solve(prediction, np.random.default_rng(0))
    metres, radians = pose_distance(sample.T_map_camera, solution.T_map_camera)
    assert metres < 1e-3 and np.degrees(radians) < 1e-3
    matches = solution.matches
    projected = matches.view.project(transform(invert(sample.T_map_camera), matches.points_map))
    np.testing.assert_allclose(projected, matches.pixels, atol=1e-3)

    rounded = model.solve(prediction, np.random.default_rng(0), replace(SETTINGS.inference, published_rounding=True))
    assert pose_distance(sample.T_map_camera, rounded.T_map_camera)[0] > 1e-2


@pytest.mark.usefixtures("each_solver")
def test_the_threshold_takes_effect_and_junk_is_a_failure():
    rng, view = np.random.default_rng(0), Camera(512, 288, 500.0, 500.0, 255.0, 143.0)
    pixels = rng.uniform(0, [512, 288], (1000, 2))
    points = view.rays(pixels) * rng.uniform(2, 10, (1000, 1))
    # A tight minority, and a majority that agrees loosely on another pose.
    found = pixels + (np.arange(1000) >= 400)[:, None] * (rng.uniform(-3, 3, (1000, 2)) + [60, 0])
    assert np.abs(pnp.ransac_pose(points, found, view, 0.5, 0) - np.eye(4)).max() < 1e-3
    assert np.abs(pnp.ransac_pose(points, found, view, 12, 0) - np.eye(4)).max() > 0.05
    with pytest.raises(NoPose, match="too few inliers"):
        pnp.ransac_pose(points, rng.permutation(pixels), view, 12, 0)
    with pytest.raises(NoPose, match="only 5 correspondences"):
        pnp.ransac_pose(points[:5], pixels[:5], view, 12, 0)


def test_the_selection_rules():
    confidence = np.linspace(2, 4, 101)
    expected = {"all": [1, 1, 1], "floor0": [0, 0.5, 1], "floor0.5": [0.5, 0.75, 1], "median": [0, 0, 1]}
    for rule, chances in expected.items():
        assert keep_probability(confidence, rule)[::50] == pytest.approx(chances)
        assert keep_probability(np.ones(5), rule).all()
    rng = np.random.default_rng(0)
    assert select(confidence, "top10", rng).tolist() == list(range(91, 101))
    assert len(select(np.linspace(0, 1, 10_000) ** 2, "floor0", rng)) == pytest.approx(3333, abs=150)


@given(st.integers(0, 2**32))
def test_a_skeleton_is_thin_and_splits_nothing(seed):
    mask = gaussian_filter(np.random.default_rng(seed).normal(size=(30, 40)), 2) > 0
    thin = skeleton(mask)
    assert not (thin & ~mask).any() and thin.sum() < mask.sum() / 2
    np.testing.assert_array_equal(skeleton(thin), thin)
    regions, count = label(mask, np.ones((3, 3)))
    assert all(label(thin & (regions == region), np.ones((3, 3)))[1] <= 1 for region in range(1, count + 1))


@pytest.mark.parametrize("weighting", ["uniform", "confidence", "both"])
def test_edge_refinement_improves_a_perturbed_pose(model, samples, weighting):
    errors = []
    for sample, offset in zip(samples[:4], random_offsets(np.random.default_rng(0), 4, 0.02, 0.3), strict=True):
        prediction, true = (
            predicting(model, sample, sample.T_map_camera),
            invert(sample.T_map_camera) @ sample.T_map_guess,
        )
        start = offset_pose(offset) @ true
        poses = (start, refined(prediction, start, weighting, 300))
        errors.append([pose_distance(invert(true), invert(pose)) for pose in poses])
    before, after = np.mean(errors, axis=0)
    assert (after < [0.9, 0.6] * before).all()
    assert refined(replace(prediction, edges=0 * prediction.edges), start, weighting, 300) is start


def answer_of(model, sample, T_map_camera, monkeypatch, **inference):
    """The verdict on a network whose flow is exact for this pose."""
    prediction = predicting(model, sample, T_map_camera)
    monkeypatch.setattr(model, "predict", lambda *query: prediction)
    monkeypatch.setattr(model, "settings", replace(SETTINGS, inference=replace(SETTINGS.inference, **inference)))
    return Localizer(sample.point_map, sample.camera, model).localize(sample.events, sample.T_map_guess)


def test_by_default_good_poses_are_trusted_and_no_wrong_one_however_many_inliers_it_has(model, samples, monkeypatch):
    trusted = 0
    for sample, good in zip(samples[::2], random_offsets(np.random.default_rng(0), 5, 0.03, 0.3), strict=True):
        true = sample.T_map_camera
        trusted += answer_of(model, sample, true @ offset_pose(good), monkeypatch).trusted
        # These slide along what the camera sees least: sideways while turning back, and forward.
        slides = np.array([[0.3, 0, 0, 0, -0.06, 0], [0, 0, -0.3, 0, 0, 0]])
        for wrong in [sample.T_map_guess, *(true @ offset_pose(slides))]:
            estimate = answer_of(model, sample, wrong, monkeypatch)
            assert estimate.evidence["inlier_share"] > 0.9 and not estimate.trusted
    assert trusted >= 4


def test_following_the_outlines_finishes_a_rough_pose(model, samples, monkeypatch):
    errors = []
    for sample, offset in zip(samples[::2], random_offsets(np.random.default_rng(0), 5, 0.1, 1), strict=True):
        rough = sample.T_map_camera @ offset_pose(offset)
        found = answer_of(model, sample, rough, monkeypatch, follow_outlines=True).T_map_camera
        errors.append([pose_distance(sample.T_map_camera, pose) for pose in (rough, found)])
    before, after = np.median(errors, axis=0)
    assert (after < before / 2).all()


def test_a_checkpoint_of_the_first_release_gets_the_judge_that_passes_good_poses(tmp_path):
    model = Cell(SETTINGS)
    default = model.judge
    model.judge = Judge((Check({"lead": 1}, 1.0, "a rival"), Check({"sigma_m": -1}, -0.25, "loose")))
    save_model(model, tmp_path / "old.safetensors")
    assert load_model(tmp_path / "old.safetensors").judge == default


def test_the_covariance_has_the_shape_and_the_size_of_the_errors_in_map_axes(model, samples):
    """These points err independently, while the covariance counts them as eight: it is too long by a known factor."""
    sample, rng = samples[0], np.random.default_rng(0)
    prediction = predicting(model, sample, sample.T_map_camera)
    prediction = replace(prediction, depth=prediction.depth * (rng.random(prediction.depth.shape) < 0.01))
    points = np.count_nonzero(prediction.depth)
    whitened = []
    for _ in range(30):
        noisy = replace(prediction, flow=prediction.flow + rng.normal(0, 1.5, prediction.flow.shape), confidence=None)
        solution = model.solve(noisy, rng)
        error = change_between(sample.T_map_camera, solution.T_map_camera)
        whitened.append(np.linalg.solve(np.linalg.cholesky(solution.covariance), error))
    spreads = np.linalg.svd(whitened, compute_uv=False)
    assert spreads[0] < 3 * spreads[-1]
    assert np.std(whitened) == pytest.approx(np.sqrt(8 / points), rel=0.25)


def test_an_untrained_network_is_not_trusted_and_empty_inputs_give_reasons(samples):
    sample, model = samples[0], Cell(replace(SETTINGS, inference=Inference(iterations=2)))
    localizer = Localizer(sample.point_map, sample.camera, model)
    assert localizer.localize(sample.events, sample.T_map_guess).status == "uncertain"

    elsewhere = Localizer(PointMap(np.full((1, 3), 900.0)), sample.camera, model)
    assert "none of the map" in elsewhere.localize(sample.events, sample.T_map_guess).reason
    model.network.updates.flow_out.bias.data.fill_(np.nan)
    assert "not finite" in localizer.localize(sample.events, sample.T_map_guess).reason
    model.settings = replace(SETTINGS, inputs=replace(SETTINGS.inputs, noise_filters=True))
    lone = Events(500 * np.arange(200), np.arange(200), np.zeros(200), np.ones(200))
    assert "left no events" in localizer.localize(lone, sample.T_map_guess).reason
