"""The parts of a page that needs no other file, no script and no network. Text stays text."""

import base64
from collections.abc import Callable, Iterable, Mapping
from html import escape

from matplotlib.figure import Figure

from etude.core.errors import RenderError
from etude.reports.drawing import colour, rendered
from etude.reports.plates import keep

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 960px; margin: 2em auto;
       padding: 0 1em }
h1 { margin-bottom: 0 } h2 { margin: 1.6em 0 .3em } img, video { width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2em 1.4em .2em 0; border-bottom: 1px solid #e4e4e4 }
.note { color: #555 } .key { white-space: nowrap; margin-right: 1.2em }
.pair { display: flex; justify-content: space-around; font-weight: 600 }
.missing { background: #fff4dc; padding: .7em 1em }
"""


def page(title: str, *parts: str) -> str:
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>"
        f"<body><h1>{escape(title)}</h1>\n" + "\n".join(parts) + "\n</body></html>\n"
    )


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    def row(tag: str, cells: Iterable[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(x))}</{tag}>" for x in cells) + "</tr>"

    return "<table>" + row("th", header) + "".join(row("td", cells) for cells in rows) + "</table>"


def settings(config: Mapping[str, object]) -> str:
    listed = table(["setting", "value"], (x for x in config.items() if x[0] != "curriculum"))
    return f"<h2>Settings</h2><details><summary>config.toml</summary>{listed}</details>"


def video(names: Iterable[str], footage: Callable[[], bytes]) -> str:
    """`footage` gives an .mp4 of so many views side by side, or raises RenderError."""
    try:
        source = data_url("video/mp4", footage())
    except (RenderError, OSError) as error:
        return warning(f"There is no video. {error}")
    return (
        f'<div class="pair">{"".join(f"<span>{name}</span>" for name in names)}</div>'
        f'<video controls autoplay loop muted playsinline src="{source}"></video>'
    )


def key(names: Iterable[object]) -> str:
    mark = '<span class="key"><b style="color:{}">&#9632;</b> {}</span> '.format
    entries = (mark(colour(i), escape(str(name))) for i, name in enumerate(names))
    return f"<p>{''.join(entries)}</p>"


def note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def warning(text: str) -> str:
    return f'<p class="missing">{escape(text)}</p>'


def figure(drawn: Figure, description: str) -> str:
    keep(description, drawn)
    return f'<img alt="{description}" src="{data_url("image/svg+xml", rendered(drawn, "svg"))}">'


def data_url(media: str, content: bytes) -> str:
    return f"data:{media};base64,{base64.b64encode(content).decode()}"
