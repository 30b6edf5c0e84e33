"""One self-contained HTML page of text, tables and figures. All text is escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Template
from matplotlib.figure import Figure

from plpi_ext.io.atomic import atomic_path

_PAGE = Template(
    """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ title }}</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem;
       color: #222; background: #fff; overflow-wrap: break-word }
h2 { margin: 2rem 0 0; font-size: 1.2rem }
p { margin: .3rem 0 .8rem; color: #555 }
img { max-width: 100% }
div { max-height: 36rem; overflow: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem 1.5rem .15rem 0; border-bottom: 1px solid #ddd; text-align: left }
</style>
<h1>{{ title }}</h1>
{% for section, picture in sections %}
<h2>{{ section.title }}</h2>
<p>{{ section.text }}</p>
{% if picture %}<img alt="{{ section.title }}" src="data:image/png;base64,{{ picture }}">{% endif %}
{% if section.table %}<div><table>
<tr>{% for cell in section.table[0] %}<th>{{ cell }}</th>{% endfor %}</tr>
{% for row in section.table[1:] %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table></div>{% endif %}
{% endfor %}
</html>
""",
    autoescape=True,
)


@dataclass(frozen=True)
class Section:
    """A heading and a sentence or two, above a figure or a table whose first row is its header."""

    title: str
    text: str
    figure: Figure | None = None
    table: Sequence[Sequence[object]] = ()


def _encoded(figure: Figure | None) -> str:
    picture = io.BytesIO()
    if figure:
        figure.savefig(picture, format="png", dpi=110)
    return base64.b64encode(picture.getvalue()).decode()


def write_page(path: str | Path, title: str, sections: Sequence[Section]) -> None:
    pictured = [(section, _encoded(section.figure)) for section in sections]
    with atomic_path(path) as partial:
        partial.write_text(_PAGE.render(title=title, sections=pictured), encoding="utf-8")
