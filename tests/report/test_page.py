"""What a reader does with report.html, in a real browser, on a desktop and on a phone."""

import re
from datetime import date
from importlib.metadata import version

import numpy as np
import pytest
import yard

import celloc
from celloc.geometry.poses import moved
from celloc.report import album, selection
from celloc.report.page import About, write_page
from celloc.report.results import Frame, Results

T_US = yard.times(12)
FOOTAGE = album.Footage(yard.CAMERA, yard.window, lambda _: yard.MAP)


@pytest.fixture(scope="module")
def short_run(tmp_path_factory):
    """Of 12 guesses, the 4th is 900 m away, the 8th 2 m off and the 10th 40 m too high."""
    guesses = yard.guesses(T_US)
    guesses[[3, 7, 9], :3, 3] += [[900, 0, 0], [2, 2, 0], [0, 0, 40]]
    folder = tmp_path_factory.mktemp("short")
    return yard.localize(folder, T_US, guesses, yard.Knowing(noise=0.02), truth=T_US).folder / "report.html"


@pytest.fixture(scope="module")
def long_track(tmp_path_factory):
    """100 frames: the 41st to the 50th on odometry, the 61st to the 65th lost, and the 24th 30 cm off."""
    t_us, frames = yard.times(100, 20_000), []
    for index, true_pose in enumerate(yard.true_pose(t_us)):
        pose = moved(true_pose, np.array([0.3 if index == 23 else 0.02 + index / 5000, 0, 0, 0, 0, 0.002]))
        status, reason = ("lost", "nothing fits") if 60 <= index < 65 else ("ok", "")
        track = {"velocity": np.ones(6), "probability": 0.99, "since_confirmed_s": 2 if 40 <= index < 50 else 0.1}
        frames.append(Frame(celloc.Estimate(t_us[index], status, reason, pose, np.eye(6) * 1e-4, **track), true_pose))
    path = tmp_path_factory.mktemp("long") / "report.html"
    results = Results(frames, celloc.Trajectory(t_us, yard.true_pose(t_us)))
    write_page(path, results, FOOTAGE, yard.MAP, About("long", "track"))
    return path


def frame_number(page):
    return int(re.match(r"Frame (\d+) of", page.inner_text("#frame"))[1])


def press(page, screen, selector, **options):
    (page.tap if screen == "phone" else page.click)(selector, **options)


def dot(page, svg, kind, index):
    """Where a dot is drawn, from the corner of its picture."""
    x, y = re.findall(r"M(\S+?)[ ,](\S+?)h0", page.get_attribute(f"{svg} .dots.{kind}", "d"))[index]
    return page.eval_on_selector(
        svg,
        """(svg, [x, y]) => {
            const at = new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()), box = svg.getBoundingClientRect();
            return {x: at.x - box.left, y: at.y - box.top};
        }""",
        [float(x), float(y)],
    )


def view_width(page):
    return float(page.get_attribute("#ground", "viewBox").split()[2])


def test_the_page_says_what_run_it_is_and_opens_on_the_worst_frame(opened, short_run):
    page = opened(short_run)
    about = page.inner_text("#about")
    assert about.startswith("run · celloc localize") and about.endswith(version("celloc"))
    assert str(date.fromtimestamp(short_run.stat().st_mtime).year) in about
    assert page.inner_text("#headline") == "9 of 12 poses are trusted."
    assert "median error of the 9 trusted poses" in page.inner_text("#accuracy")
    table = np.genfromtxt(short_run.with_name("frames.csv"), delimiter=",", names=True, dtype=None, encoding="utf-8")
    worst = np.where(table["status"] == "ok", np.maximum(table["error_m"] / 0.5, table["error_deg"] / 3), 0).argmax()
    assert frame_number(page) == worst + 1 and f"frame {worst + 1}," in page.inner_text("#worst")
    assert f"{100 * table['error_m'][worst]:.1f} cm" in page.inner_text("#numbers")
    assert f"x {table['tx'][worst]:.2f}, y {table['ty'][worst]:.2f}" in page.inner_text("#numbers")


def test_any_frame_can_be_chosen_and_shows_its_own_numbers(opened, long_track, screen):
    page = opened(long_track)
    assert frame_number(page) == 24 and "30.0 cm" in page.inner_text("#numbers")
    press(page, screen, "#chart-position", position=dot(page, "#chart-position", "ok", 10))
    assert frame_number(page) == 11 and "2.2 cm" in page.inner_text("#frame") and "0.200 s" in page.inner_text("#frame")
    assert page.locator("#frame").bounding_box()["y"] >= 0
    assert "no picture" in page.inner_text("#nearest")
    press(page, screen, "#nearest")
    assert frame_number(page) == 15 and page.locator("#nearest").is_hidden()

    press(page, screen, "#top", position=dot(page, "#ground", "ok", 5))
    assert frame_number(page) == 6
    for expected in (61, 62):
        press(page, screen, "#reasons button")
        assert frame_number(page) == expected and "lost: nothing fits" in page.inner_text("#numbers")
    for key, expected in [("ArrowRight", 63), ("ArrowLeft", 62), ("Shift+ArrowRight", 65), ("w", 24)]:
        page.keyboard.press(key)
        assert frame_number(page) == expected
    press(page, screen, "#next")
    assert frame_number(page) == 25
    page.fill("#slider", "99")
    assert frame_number(page) == 100


def test_a_track_shows_what_rests_on_odometry(opened, long_track, screen):
    page = opened(long_track)
    assert page.locator(".chip").all_inner_texts() == ["85 trusted, on the map", "10 trusted, on odometry", "5 lost"]
    assert page.get_attribute("#ground .dots.carried", "d").count("M") == 10
    assert "on odometry" in page.inner_text("#legend")
    press(page, screen, "#counts .carried")
    assert frame_number(page) == 41 and "2.00 s ago" in page.inner_text("#numbers")


def test_axes_fit_their_data_and_share_a_clock(opened, long_track, screen):
    page = opened(long_track)
    assert 20 <= max(map(float, page.locator("#chart-position .value").all_text_contents())) <= 32
    clocks = {tuple(chart.locator(".time").all_text_contents()) for chart in page.locator("#charts svg").all()}
    assert len(clocks) == 1 and "1.0 s" in clocks.pop()
    assert "less 1700000000" in page.inner_text("#clock") and "at 0.460 s" in page.inner_text("#worst")
    page.hover("#chart-position", position=dot(page, "#chart-position", "ok", 23))
    assert "Frame 24 · 0.460 s" in page.inner_text("#tooltip") and "error 30 cm" in page.inner_text("#tooltip")
    press(page, screen, "#time-in")
    assert 25 < page.get_attribute("#chart-position .dots.ok", "d").count("M") < 40


def test_pictures_flip_and_enlarge(opened, short_run, screen):
    page = opened(short_run)
    assert page.locator(".shot").count() == 12
    after, width = page.get_attribute("#map-layer", "src"), page.locator("#stage").bounding_box()["width"]
    press(page, screen, "#before")
    assert page.get_attribute("#map-layer", "src") != after
    press(page, screen, "#stage")
    assert page.locator("#stage").bounding_box()["width"] > 1.3 * width
    press(page, screen, "#stage")
    assert page.get_attribute("#map-layer", "src") == after
    page.check("#show-dots")
    assert page.locator("#dots circle").count() == 20
    press(page, screen, "#enlarge")
    assert page.locator("#stage").bounding_box()["width"] == width
    assert page.evaluate("Promise.all([...document.images].map(i => i.decode().then(() => i.naturalWidth > 400)))")[0]


def test_the_top_view_opens_on_the_path_and_shows_guesses_that_cannot_be_right(opened, short_run, screen):
    page = opened(short_run)
    assert view_width(page) < 10 and page.text_content("#scale").endswith(" m")
    assert {"x 14", "y 20"} <= set(page.locator("#overlay .coordinate").all_text_contents())
    assert sorted(page.locator("#overlay .symbol").all_text_contents()) == ["▲", "✖"]
    beside, above = page.locator(".misplaced").all_inner_texts()
    assert re.fullmatch(r"The guess of 1 frame is 88\d\.\d m from the map\.", beside)
    assert re.fullmatch(r"The guess of 1 frame is 3[78]\.\d m above the map there\.", above)
    press(page, screen, "#top-everything")
    assert view_width(page) > 900
    press(page, screen, ".misplaced button >> nth=1")
    assert frame_number(page) == 10


def test_the_top_view_zooms_and_can_be_scrolled_past(opened, short_run, screen):
    page = opened(short_run)
    opening = view_width(page)
    press(page, screen, "#top-in")
    assert view_width(page) == pytest.approx(opening / 2)
    page.locator("#top").scroll_into_view_if_needed()
    box, scrolled = page.locator("#top").bounding_box(), page.evaluate("scrollY")
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    if screen == "phone":
        fingers = page.context.new_cdp_session(page)

        def swipe(*positions):
            for kind, points in zip(["touchStart", *["touchMove"] * 3, "touchEnd"], [*positions, []], strict=True):
                touches = [{"x": x + dx, "y": y + dy, "id": n} for n, (dx, dy) in enumerate(points)]
                fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})

        swipe(*([(-gap, 0), (gap, 0)] for gap in (30, 60, 90, 120)))
        page.wait_for_function(f"() => document.querySelector('#ground').viewBox.baseVal.width < {opening / 6}")
        swipe(*([(0, -up)] for up in (0, 40, 80, 120)))
    else:
        page.mouse.move(x, y)
        page.keyboard.down("Control")
        page.mouse.wheel(0, -100)
        page.keyboard.up("Control")
        page.wait_for_function(f"() => document.querySelector('#ground').viewBox.baseVal.width < {opening / 2.5}")
        page.mouse.wheel(0, 100)
    page.wait_for_function(f"() => scrollY > {scrolled + 50}")


def test_everything_fits_the_screen_and_can_be_read(opened, long_track):
    page = opened(long_track)
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    heights = page.eval_on_selector_all("svg text", "all => all.map(text => text.getBoundingClientRect().height)")
    assert len(heights) > 30 and min(heights) >= 11


def test_without_scripts_there_are_still_pictures(opened, short_run):
    page = opened(short_run, java_script_enabled=False)
    assert page.locator("#gallery img:visible").count() == 24 and page.locator("#ground .dots.ok").is_visible()
    assert page.locator("#gallery img").first.bounding_box()["width"] > 300
    assert page.locator("#slider").is_hidden() and "does not fit" in page.inner_text("#reasons")


@pytest.mark.parametrize("screen", ["desktop"], indirect=True)
class TestOnOneScreen:
    def test_an_interrupted_run_says_so_first(self, opened, tmp_path):
        def interrupt(frame):
            if frame.estimate.t_us == T_US[4]:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            yard.localize(tmp_path, T_US, yard.guesses(T_US), on_frame=interrupt)
        assert opened(tmp_path / "run/report.html").inner_text("#headline").startswith("Interrupted after 5 of 12")

    def test_without_truth_a_frame_is_solved_again(self, opened, tmp_path):
        page = opened(yard.localize(tmp_path, T_US, yard.guesses(T_US)).folder / "report.html")
        assert "solved again from another guess: 1 stayed trusted" in page.inner_text(".remark")
        assert "least certain" in page.inner_text("#worst")

    def test_the_users_text_stays_text(self, opened, tmp_path):
        name = "</script><img src=x onerror=alert(1)> {{ 7 * 7 }} & carte d'été.ply"
        results = Results([Frame(celloc.Estimate(T_US[0], "failed", name), yard.true_pose(T_US[0]))])
        about = About(name, "track", {name: name, "Not UTF-8": "caf\udce9"}, [name])
        write_page(tmp_path / "report.html", results, FOOTAGE, yard.MAP, about)
        page = opened(tmp_path / "report.html")
        assert page.title().startswith(name)
        assert all(name in page.inner_text(part) for part in ("#facts", "#frame", "#numbers", "#reasons", ".advice"))

    @pytest.mark.parametrize("frames", [0, 1])
    def test_a_run_with_nothing_to_draw_still_has_a_page(self, opened, tmp_path, frames):
        results = Results([Frame(celloc.Estimate(t_us, "lost", "no events")) for t_us in T_US[:frames]])
        write_page(tmp_path / "report.html", results, FOOTAGE, yard.MAP, About("run", "track"))
        assert opened(tmp_path / "report.html").inner_text("#headline").startswith("No pose is trusted")

    def test_an_hour_of_noise_stays_small_and_hides_no_lost_frame(self, opened, tmp_path, monkeypatch):
        rng = np.random.default_rng(0)
        for layer in ("depth_picture", "events_picture"):
            monkeypatch.setattr(album, layer, lambda *_: rng.integers(0, 256, (420, 420), np.uint8))
        t_us, frames = yard.times(36_000), []
        track = {"velocity": np.ones(6), "probability": 0.9876, "since_confirmed_s": 0.12, "solve_ms": 51.2}
        for index, pose in enumerate(yard.true_pose(t_us)):
            status = "lost" if index == 20_001 else "uncertain" if index % 2 else "ok"
            estimate = celloc.Estimate(t_us[index], status, f"{index} s", pose, np.eye(6) * 1e-4, **track)
            frames.append(Frame(estimate, pose, support=np.ones((300, 4), np.float16) if index % 2 else None))
        results = Results(frames, celloc.Trajectory(t_us, yard.guesses(t_us)))
        write_page(tmp_path / "report.html", results, FOOTAGE, yard.MAP, About("run", "track"))
        assert (tmp_path / "report.html").stat().st_size < 20e6
        page = opened(tmp_path / "report.html")
        assert page.locator(".shot").count() == selection.MAX_PICTURED
        page.click("#counts .lost")
        assert frame_number(page) == 20_002
