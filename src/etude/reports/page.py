"""The report: one HTML page that needs no other file, no script and no network."""

import base64
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape

from etude.core.errors import RenderError
from etude.core.recording import Recording
from etude.core.run import Run
from etude.reports import figures
from etude.reports.account import method, stages
from etude.reports.numbers import estimate

HEALTH = {
    "shaped_return": "A training episode's sum of the shaped reward, which the learner follows.",
    "length": "Steps in a training episode.",
    "diverged": "Share of episodes in which the simulation blew up. It should stay at 0.",
    "entropy": "How widely the policy explores, in nats.",
    "kl": "How far an update moves the policy. Well above 0.05, lower learning_rate or epochs.",
    "clipped": "Share of samples at the edge of the trust region; 0.1 to 0.3 is usual.",
    "value_loss": "The critic's squared error, with rewards scaled by the spread of returns.",
    "explained_variance": "1 if the critic predicts returns perfectly, 0 if no better than a mean.",
    "temperature": "The weight on entropy, which adapts to hold entropy at its target.",
    "value": "The critics' estimate of the discounted return. It should rise with the return.",
}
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


def run_page(run: Run, motion: Mapping[str, Recording], footage: Callable[[], bytes]) -> str:
    """`footage` gives the video, or raises RenderError. It is called last, as it may wait."""
    config = run.config
    curves, plots, health = _curves([run]), _motion(motion), _health([run])
    try:
        source = _data("video/mp4", footage())
        video = (
            '<div class="pair"><span>novice</span><span>expert</span></div>'
            f'<video controls autoplay loop muted playsinline src="{source}"></video>'
        )
    except (RenderError, OSError) as error:
        video = f'<p class="missing">There is no video. {escape(str(error))}</p>'
    return _page(
        f"{config['task']}: {config.get('algo')}",
        _results([run]),
        _note(method(run)),
        f"<h2>From novice to expert</h2>{video}{plots}",
        curves,
        _curriculum(run),
        health,
        "<h2>Settings</h2><details><summary>config.toml</summary>",
        _table(["setting", "value"], (x for x in config.items() if x[0] != "curriculum")),
        "</details>",
    )


def comparison_page(runs: Sequence[Run]) -> str:
    configs = [run.config for run in runs]
    names = dict.fromkeys(name for config in configs for name in config)
    rows = [[name, *(config.get(name, "") for config in configs)] for name in names]
    differing = [row for row in rows if any(value != row[1] for value in row[2:])]
    return _page(
        f"{len(runs)} runs compared",
        _results(runs),
        _note("Intervals are over episodes. To compare methods, train each with several seeds."),
        _curves(runs),
        _health(runs),
        "<h2>Settings that differ</h2>",
        _table(["setting", *(run.path for run in runs)], differing),
    )


def _results(runs: Sequence[Run]) -> str:
    results = [run.result if run.result_file.exists() else {} for run in runs]
    headlines = [name for name in ("score", "return") if any(name in x for x in results)]
    rows = []
    for run, result in zip(runs, results, strict=True):
        cost = (
            [f"{result['steps']:,}", f"{result['seconds']:,.1f}"] if result else ["unfinished", ""]
        )
        rows.append([run.path, *(estimate(result, name) for name in headlines), *cost])
    return _table(
        ["run", *(f"{name} (95% interval)" for name in headlines), "steps", "seconds"], rows
    )


def _curves(runs: Sequence[Run]) -> str:
    if not any(run.metrics for run in runs):
        return _note("Nothing has been logged yet.")
    return (
        "<h2>Learning curves</h2>"
        + _note("Dots: evaluations, without exploration. Faint lines: training episodes, with it.")
        + (_key(run.path for run in runs) if len(runs) > 1 else "")
        + _figure(figures.learning_curves([run.metrics for run in runs]), "learning curves")
    )


def _curriculum(run: Run) -> str:
    if "stage" not in run.metrics:
        return ""
    figure = _figure(figures.curriculum(run.metrics), "progress through the curriculum")
    table = _table(["stage", "began at step", "sets", "ends on"], stages(run))
    return f"<h2>Curriculum</h2>{figure}{table}"


def _health(runs: Sequence[Run]) -> str:
    metrics = [run.metrics for run in runs]
    names = [name for name in HEALTH if any(name in run for run in metrics)]
    if not names:
        return ""
    figure = _figure(figures.health(metrics, names), "learner health")
    guide = _table(["metric", "meaning"], ((name, HEALTH[name]) for name in names))
    return f"<h2>Learner health</h2>{figure}{guide}"


def _motion(recordings: Mapping[str, Recording]) -> str:
    if not recordings or not all(x.lengths[0] for x in recordings.values()):
        return ""
    expert = recordings["expert"]
    signal, columns = figures.motion_columns(expert)
    rows = ", ".join(expert.names.get("activation", expert.names["action"]))
    return (
        _key(expert.names[signal][i] for i in columns)
        + _figure(figures.motion(recordings, signal, columns), "motion of novice and expert")
        + _note(f"The start of the same episode under each policy. Rows, from the top: {rows}.")
    )


def _page(title: str, *parts: str) -> str:
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>"
        f"<body><h1>{escape(title)}</h1>\n" + "\n".join(parts) + "\n</body></html>\n"
    )


def _table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    def row(tag: str, cells: Iterable[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(x))}</{tag}>" for x in cells) + "</tr>"

    return "<table>" + row("th", header) + "".join(row("td", cells) for cells in rows) + "</table>"


def _key(names: Iterable[object]) -> str:
    mark = '<span class="key"><b style="color:{}">&#9632;</b> {}</span> '.format
    entries = (mark(figures.colour(i), escape(str(name))) for i, name in enumerate(names))
    return f"<p>{''.join(entries)}</p>"


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def _figure(svg: str, description: str) -> str:
    return f'<img alt="{description}" src="{_data("image/svg+xml", svg.encode())}">'


def _data(media: str, content: bytes) -> str:
    return f"data:{media};base64,{base64.b64encode(content).decode()}"
