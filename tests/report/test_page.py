"""report.html, in a real browser."""

import shutil

import numpy as np
import pytest
import yard

import celloc
from celloc.report import album, sampling
from celloc.runs.review import Review

T_US = yard.times(12)
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def opened(browser):
    """Opens a report, and fails the test if the page logs an error or asks for anything but itself."""
    page, faults = browser.new_page(offline=True), []
    page.set_default_timeout(120_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url.endswith("report.html") or faults.append(request.url))

    def open_page(path):
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert not faults


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def unhurried(monkeypatch):
    monkeypatch.setattr(sampling.Allowance, "covers", lambda *_: True)


def test_the_slider_the_charts_and_the_top_view_show_a_run(opened, path, unhurried):
    guesses = yard.guesses(T_US)
    guesses[7, :3, 3] += 2
    yard.review(path, T_US, guesses, noise=0.02, truth=celloc.Trajectory(T_US, yard.true_pose(T_US)))
    page = opened(path)
    assert page.inner_text("#verdict").startswith("11 of 12 poses are trusted: median error")
    assert page.locator("#charts svg").count() == 5
    assert page.get_attribute("#top .dots.ok", "d").count("M") == 11
    assert page.locator("#top ellipse.uncertain").count() == 1

    first = page.get_attribute("#after", "src")
    page.fill("#slider", "7")
    assert "uncertain: the map does not fit the events" in page.inner_text("#frame")
    assert page.get_attribute("#after", "src") != first
    assert (
        page.evaluate("Promise.all([...document.images].map(i => i.decode().then(() => i.naturalWidth)))") == [640] * 3
    )

    chart = page.locator("#charts svg").first
    chart.click(position={"x": chart.bounding_box()["width"] - 3, "y": 40})
    assert page.input_value("#slider") == "11"
    whole = page.get_attribute("#top", "viewBox")
    page.dispatch_event("#top", "wheel", {"deltaY": -1})
    assert float(page.get_attribute("#top", "viewBox").split()[2]) < float(whole.split()[2])


def test_without_truth_frames_are_solved_again(opened, path, unhurried):
    reviewed = yard.review(path, T_US, yard.guesses(T_US), noise=0.02)
    page = opened(path)
    assert reviewed.extra_solves == 6
    assert "6 trusted frames were solved again from another guess: 6 stayed trusted" in page.inner_text("#agreement")
    assert page.locator("#charts svg").count() == 3


def test_the_users_text_stays_text(opened, path):
    name = "</script><img src=x onerror=alert(1)> {{ 7 * 7 }} & carte d'été.ply"
    review = Review(celloc.Localizer(yard.MAP, yard.CAMERA, yard.Knowing()))
    review.add(celloc.Estimate(T_US[0], "failed", name), yard.window(T_US[0]), yard.true_pose(T_US[0]))
    review.finish(path, name, {name: name, "Not UTF-8": "caf\udce9"}, diagnose=False)
    page = opened(path)
    assert page.title() == name
    assert page.locator("#facts td").first.inner_text() == name
    assert name in page.inner_text("#frame") and name in page.inner_text("#reasons")
    assert page.locator("img").count() == 3


@pytest.mark.parametrize("frames", [0, 1])
def test_a_run_with_nothing_to_draw_still_has_a_page(opened, path, frames):
    review = Review(celloc.Localizer(yard.MAP, yard.CAMERA, yard.Knowing()))
    for t_us in T_US[:frames]:
        review.add(celloc.Estimate(t_us, "lost", "no events"), None, None)
    review.finish(path, "celloc track", {})
    assert opened(path).inner_text("#verdict").startswith("No pose is trusted")


def test_an_hour_of_noise_stays_small_and_hides_no_lost_frame(opened, path, unhurried, monkeypatch):
    noise = album.jpeg_address(np.random.default_rng(0).integers(0, 256, (640, 640, 3), np.uint8))
    monkeypatch.setattr(album, "map_over_events", lambda *_: None)
    monkeypatch.setattr(album, "weights_over_events", lambda *_: None)
    monkeypatch.setattr(album, "jpeg_address", lambda _: noise)
    review = Review(celloc.Localizer(yard.MAP, yard.CAMERA, yard.Knowing()))
    t_us, events = yard.times(36_000), yard.window(yard.START_US)
    for row, (time, pose) in enumerate(zip(t_us, yard.true_pose(t_us), strict=True)):
        status = "uncertain" if row % 4 == 0 else "ok"
        estimate = celloc.Estimate(time, status, "", pose, np.eye(6) * 1e-4, matches=object(), solve_ms=50)
        review.add(celloc.Estimate(time, "lost") if row == 20_001 else estimate, events, pose)
    review.finish(path, "celloc track", {}, diagnose=False)
    assert path.stat().st_size < 20e6
    assert opened(path).locator("#top .dots.lost").count() == 1
