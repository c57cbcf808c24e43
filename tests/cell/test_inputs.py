from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from celloc import Camera, Events, PointMap
from celloc.methods.cell.completion import complete
from celloc.methods.cell.cosine_occlusion import without_occluded
from celloc.methods.cell.inputs import Framing
from celloc.methods.cell.method import Cell
from celloc.methods.cell.noise_filters import contrast_filter, trail_filter
from celloc.methods.cell.settings import Recipe, preset
from celloc.methods.cell.sharp_surface import sharp_surface

seeds = st.integers(0, 2**32)


def test_filters_keep_the_second_and_the_first_event_of_a_burst():
    t_ms, on = [0, 1, 2, 3, 4, 30, 50, 60], [1, 1, 1, 0, 0, 0, 0, 0]
    events = Events(np.repeat(t_ms, 2) * 1000, [2, 3] * 8, [1] * 16, np.repeat(on, 2))
    for kept, expected in [(contrast_filter(events, 4, 4), [1, 4, 60]), (trail_filter(events, 4, 4), [0, 3, 30, 50])]:
        assert (kept.t_us[kept.x == 2] // 1000).tolist() == (kept.t_us[kept.x == 3] // 1000).tolist() == expected


@given(seeds, st.integers(1, 40), st.integers(1, 30), st.booleans())
def test_the_event_image_follows_its_definition(seed, width, height, only_newer):
    rng = np.random.default_rng(seed)
    t_us = rng.choice(100_000, 60, replace=False)
    events = Events(t_us, *rng.integers([width, height, 2], size=(60, 3)).T, end_us=100_000)
    expected = np.zeros((2, height, width))
    for i in np.argsort(t_us):
        now, x, y, image = t_us[i] + 1, int(events.x[i]), int(events.y[i]), expected[int(~events.on[i])]
        patch = image[max(y - 6, 0) : y + 7, max(x - 6, 0) : x + 7]
        patch -= (now - patch) / 15 * ((patch > 0) & (patch >= image[y, x] * only_newer))
        image[y, x] = now
    surface = sharp_surface(events, width, height, only_newer)
    np.testing.assert_allclose(surface, expected.clip(0) / expected.max(), atol=1e-4)


def test_isolated_pixels_can_be_cleared():
    x, y = np.array([(x, y) for x in range(3, 6) for y in range(3, 6)] + [(4, 4), (20, 20)]).T
    events = Events(np.arange(11), x, y, np.ones(11), end_us=11)
    assert sharp_surface(events, 30, 30)[0, 20, 20] > 0
    assert np.argwhere(sharp_surface(events, 30, 30, clear_isolated=True)[0]).tolist() == [[4, 4]]


@given(seeds, st.floats(0.05, 1))
def test_the_occlusion_filter_follows_its_definition(seed, share):
    rng, view = np.random.default_rng(seed), Camera(14, 12, 30.0, 35.0, 6.0, 5.0)
    depth = (rng.uniform(2, 2.6, (12, 14)) * (rng.random((12, 14)) < share)).astype(np.float32)
    points, visible = view.rays(view.pixel_grid()) * depth[..., None], without_occluded(depth, view)
    for row, column in np.argwhere(depth):
        point, total = points[row, column], 0
        for top, left in [(row - up, column - back) for up in (0, 5) for back in (0, 5)]:
            around = points[max(top, 0) : top + 6, max(left, 0) : left + 6].reshape(-1, 3)
            towards = around[(around[:, 2] > 0) & (around != point).any(axis=1)] - point
            total += (towards @ -point / np.linalg.norm(towards, axis=1) / np.linalg.norm(point)).max(initial=-1)
        assert abs(total - 3) < 1e-3 or (visible[row, column] == 0) == (total >= 3)


def test_partial_completion_is_one_cross_in_which_the_nearer_wins():
    depth = np.zeros((5, 7), np.float32)
    depth[2, 2], depth[2, 4] = 3, 8
    expected = np.zeros_like(depth)
    expected[1:4, 4], expected[2, 5], expected[1:4, 2], expected[2, 1:4] = 8, 8, 3, 3
    np.testing.assert_allclose(complete(depth, "partial"), expected, atol=1e-5)


def test_each_completion_fills_more_and_keeps_a_wall_flat():
    depth = np.float32(7) * (np.random.default_rng(0).random((80, 80)) < 0.2)
    filled = [complete(depth, kind) for kind in ("sparse", "partial", "full")]
    assert [np.mean(image > 0) for image in filled] == pytest.approx([0.2, 0.68, 1.0], abs=0.03)
    for image in [*filled, complete(depth, "partial", smooth_partial=True)]:
        np.testing.assert_allclose(image[image > 0], 7, atol=1e-4)


@pytest.mark.parametrize("size", [(401, 299), (130, 70), (50, 90)])
def test_an_event_lands_where_the_view_sees_its_ray(size):
    camera = Camera(*size, 200.0, 210.0, size[0] / 2 + 3, size[1] / 2 - 2, "radtan", (-0.2, 0.05, 0, 0))
    framing, pixel = Framing(camera, Recipe(crop=(96, 64))), np.array([size[0] * 3 // 4, size[1] // 3])
    image = framing.crop(framing.event_image(Events([5], pixel[:1], pixel[1:], [1])))
    assert image.shape == (2, 64, 96)
    assert np.argwhere(image[0])[0, ::-1] == pytest.approx(framing.view.project(camera.rays(pixel)), abs=0.9)


def test_augmented_examples_stay_true_to_their_geometry(samples):
    model = Cell(preset("cell", Recipe(crop=(320, 240), completion="sparse", ceiling=15), width=0.05))
    for seed in range(4):
        sample = samples[seed]
        example = {name: value.numpy() for name, value in model.prepare(sample, np.random.default_rng(seed)).items()}
        valid, flow = example["valid"], example["flow"]
        rows, columns = np.divmod(example["picked"], 320)
        projected = Camera(320, 240, *example["intrinsics"]).project(example["points"])
        misses = projected - np.column_stack([columns, rows]) - flow[:, rows, columns].T
        assert np.abs(misses[valid[rows, columns]]).max() < 1e-3

        rows, columns = np.nonzero(valid & example["edges"])
        x, y = np.rint([columns, rows] + flow[:, rows, columns]).astype(int)
        inside = (x >= 0) & (x < 320) & (y >= 0) & (y < 240)
        active = example["events"].any(axis=0)
        assert active[y[inside], x[inside]].mean() > active.mean() + 0.25


def test_the_rolled_events_still_match_the_map(samples):
    """A patch of events is put on one map point; augmentation must move the two together."""
    sample = replace(samples[0], T_map_guess=samples[0].T_map_camera)
    rotation, position = sample.T_map_camera[:3, :3], sample.T_map_camera[:3, 3]
    x, y = (np.array([[310, 80]]) + np.argwhere(np.ones((9, 9))) - 4).T
    patch = sample.camera.rays(np.column_stack([x, y]).astype(float)) * 3 @ rotation.T + position
    events = Events(np.zeros(81, int), x, y, np.ones(81))
    sample = replace(sample, events=events, point_map=PointMap(patch))
    model = Cell(preset("lear", Recipe(crop=(384, 288)), width=0.05))
    for seed in range(4):
        example = model.prepare(sample, np.random.default_rng(seed))
        centres = [np.argwhere(example[name][0].numpy()).mean(axis=0) for name in ("depth", "events")]
        assert centres[0] == pytest.approx(centres[1], abs=0.6)
