"""Makes docs/demo.png, a view of the report of a simulated track: python benchmarks/readme_picture.py FOLDER

It needs playwright, and chromium on the path. FOLDER gets the recording and the run.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from celloc.evaluation.demo import SCENARIO, demonstrate
from celloc.report.pictures import save_png

WIDTH = 1240
ONLY_THE_VIEWS = "#about, #counts, #numbers, p.note:not(#legend), #worst, button { display: none }"

outcome = demonstrate(Path(sys.argv[1]).resolve(), replace(SCENARIO, seconds=6.0))
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(offline=True, viewport={"width": WIDTH, "height": 1000})
    page.goto((outcome.folder / "report.html").as_uri())
    page.locator(".shot").nth(page.locator(".shot").count() // 2).click()
    page.add_style_tag(content=ONLY_THE_VIEWS + " .controls { display: none }")
    page.evaluate("scrollTo(0, 0)")
    views = page.locator(".halves").bounding_box()
    shot = page.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": views["y"] + views["height"] + 10})
save_png(Path(__file__).parents[1] / "docs/demo.png", cv2.imdecode(np.frombuffer(shot, np.uint8), cv2.IMREAD_COLOR))
