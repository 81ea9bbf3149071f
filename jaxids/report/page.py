"""Templates to one HTML file that needs no other file, no script and no network."""

from pathlib import Path
from typing import Any

import jinja2

from jaxids.data.wording import counted
from jaxids.files import write_text
from jaxids.recipes.durations import format_duration
from jaxids.terminal import shown

PAGE_NAME = "report.html"

_SHARED_TEMPLATES = Path(__file__).with_name("templates")


def write_page(folder: Path, template: Path, **context: Any) -> Path:
    """Fill `template`, and write it as the page of `folder`. Every value is escaped.

    The template may extend `base.html`, import `parts.html`, and include the files beside it.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, _SHARED_TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shown": shown, "counted": counted, "duration": format_duration}
    page = environment.get_template(template.name).render(context)
    # A file's name may hold bytes that are not UTF-8.
    write_text(folder / PAGE_NAME, page.encode(errors="backslashreplace").decode())
    return folder / PAGE_NAME
