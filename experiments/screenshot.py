"""Photograph the top of a run's page for the README. Needs Chromium on PATH.

python -m experiments.screenshot RUN [--out docs/images/report.png] [--height 1200]
"""

import argparse
import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from jaxids.report.run_page import write_run_report

WIDTH, COLOURS, MOST_BYTES = 1040, 128, 150_000
# Where the picture may end without cutting through a chart or a line of text.
BLOCK_ENDS = """[...document.querySelectorAll('nav, .grid.small figure, .grid + .legend')]
    .map(block => block.getBoundingClientRect().bottom)"""


def photograph(page_file: Path, chromium: str, most_height: int) -> Image.Image:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": WIDTH, "height": most_height})
        page.goto(page_file.absolute().as_uri())
        ends = [end for end in page.evaluate(BLOCK_ENDS) if end <= most_height]
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": max(ends, default=most_height) + 8}
        return Image.open(io.BytesIO(page.screenshot(clip=clip)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/images/report.png"))
    parser.add_argument("--height", type=int, default=1200, help="the most, in pixels")
    arguments = parser.parse_args()
    chromium = shutil.which("chromium") or parser.error("chromium is not on PATH")

    picture = photograph(write_run_report(arguments.run), chromium, arguments.height)
    png = io.BytesIO()
    reduced = picture.convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=1)
    reduced.save(png, "png", optimize=True)
    if png.tell() > MOST_BYTES:
        parser.error(f"the picture takes {png.tell():,} bytes; lower --height")
    arguments.out.write_bytes(png.getvalue())
    print(f"{arguments.out}: {picture.width} x {picture.height} pixels, {png.tell():,} bytes")


if __name__ == "__main__":
    main()
