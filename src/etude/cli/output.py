"""What a command's result looks like, as JSON and as text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from etude.analysis.losses import LOSSES
from etude.core.errors import few
from etude.reports.numbers import cosine, estimate, rounded, share, span

_MOST = 20
"""Episodes, and segments of each, that are printed."""


def as_json(command: str, value: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    match command:
        case "train" | "distill" | "resume" | "pilco" | "tell" | "explore" | "chain":
            value = getattr(value, "run", value)
            report = str(value.report_file) if options["report"] else None
            return value.result | {"run": str(value.path), "report": report}
        case "record":
            widths = {signal: len(names) for signal, names in value.names.items()}
            counts = {"episodes": len(value.lengths), "rows": sum(value.lengths)}
            return {"recording": options["out"], **counts, "signals": widths}
        case "import":
            sizes = {
                "observations": len(value.observations.names),
                "actions": len(value.actions.names),
            }
            stages = [stage.name for stage in value.stages]
            return {"policy": options["out"], "task": value.task or None, **sizes, "stages": stages}
        case "synergies":
            return value.summary() | _written(options["out"])
        case "video" | "report":
            return {command: str(value)}
        case "tasks":
            return {"tasks": value}
    return value


def _written(out: str | None) -> dict[str, Any]:
    from etude.core.synergies import companions

    files = {"synergies": Path(out)} | companions(Path(out)) if out else {}
    return {"files": {name: str(path) for name, path in files.items() if path.exists()}}


def as_text(command: str, result: Mapping[str, Any]) -> str:
    if command == "tasks":
        return _task_table(result["tasks"])
    own = {
        "study": _study_lines,
        "analyze": _analysis_lines,
        "segment": _segment_lines,
        "rooms": _room_lines,
        "synergies": _synergy_lines,
        "check": _check_lines,
        "export": _export_lines,
        "view": lambda x: [("returns", ", ".join(map(rounded, x["watched"][-_MOST:])))],
    }
    usual = _repertoire_lines if "movements" in result else _policy_lines
    return _lined_up(own.get(command, usual)(result))


def _policy_lines(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    lines = [
        (x, _estimate(result, x))
        for x in ("score", "return")
        if "episodes" in result and result.get(x) is not None
    ]
    if noisy := result.get("with_noise"):
        lines.append(("noisy", _headline(noisy)))
    if teacher := result.get("expert"):
        lines.append(
            ("teacher", _headline(teacher.get("with_noise", teacher)) + ", noisy" * bool(noisy))
        )
    for name, groups in islice(result.get("breakdown", {}).items(), 4 * ("run" not in result)):
        means = (f"{rounded(x['mean'])} at {span(x)}" for x in groups)
        lines.append(("by", f"{name}: {'; '.join(means)}"))
    if result.get("diverged"):
        lines.append(("diverged", f"{result['diverged']} episodes, which ended there"))
    if "steps" in result:
        lines.append(("steps", f"{result['steps']:,} in {result['seconds']:.1f} s"))
    if "misfits" in result:
        lines += _pilco_lines(result)
    if "successes" in result:
        lines += _chain_lines(result)
    if "signals" in result:
        lines.append(("rows", f"{result['rows']:,} in {result['episodes']} episodes"))
        lines.append(("signals", ", ".join(f"{x} ({n})" for x, n in result["signals"].items())))
    if "stages" in result:
        sizes = f"{result['observations']} observations to {result['actions']} actions"
        lines.append(("stages", f"{', '.join(result['stages'])}: {sizes}"))
    files = ("run", "policy", "recording", "video", "report")
    return [*lines, *((name, result[name]) for name in files if result.get(name))]


def _lined_up(lines: Iterable[tuple[str, str]]) -> str:
    text = "\n".join(f"{name:<11} {text}" for name, text in lines)
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)  # names must not drive the terminal


def _check_lines(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if "model" in result:
        kinds = ", ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in result["actuators"].items())
        yield "model", f"{result['model']}, with {kinds}"
        yield "joints", few(result["joints"], _MOST)
        yield "sites", few(result["sites"], _MOST)
        yield "goal", result["goal"] or "none; a task file gives one, or a reward in Python"
        yield "start", result["start"]
    for reason, part in result.get("region", {}).get("left_out", {}).items():
        yield "left out", f"{part:.0%} of postures: {reason}"
    blocks = Counter(name.partition(".")[0] for name in result["observations"])
    seen = [f"{name} ({n})" if n > 1 else name for name, n in blocks.items()]
    yield "observes", f"{blocks.total()}: {few(seen, _MOST)}"
    ranges = [f"{x['name']} [{x['low']:.3g}, {x['high']:.3g}]" for x in result["actions"]]
    yield "acts", f"{len(ranges)}: {few(ranges, 8)}"
    steps = f"{result['horizon']:,} steps" if result["horizon"] else "no time limit"
    yield "episode", steps + (f", at {1 / result['dt']:.4g} a second" if result["dt"] else "")
    if values := result["parameters"]:
        yield "parameters", few([f"{name} {x:g}" for name, x in values.items()], _MOST)
    if "training" in result:
        (_, algo), (unit, budget) = result["training"].items()
        yield "training", f"{algo}, {budget:,} {unit}"
    yield from (("note", note) for note in result.get("notes", ()))
    yield from (("problem", words) for words in result["problems"] or ["none found"])
    yield from [("picture", result["picture"])] * bool(result["picture"])


def _export_lines(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if x := result.get("check"):
        for side in ("inputs", "outputs"):
            shapes = (f"{name} ({', '.join(map(str, n))})" for name, n in result[side].items())
            yield side, ", ".join(shapes)
        yield "precision", f"give observations as {result['observation_dtype']}"
        where = f"{x['episodes']} episodes of {x['on']}, {x['steps']:,} steps"
        yield "checked", f"within {x['error']:.1g} of half each action's range  [{where}]"
    yield result["format"], result["file"]


def _repertoire_lines(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if "error" in result:
        yield "error", f"{estimate(result, 'error')}  [95% interval, {result['goals']} test goals]"
        yield from ((f"  {zone}", f"{x:.3g}") for zone, x in result["errors"].items())
    elif "expected_error" in result:
        yield "error", f"{result['expected_error']:.3g}  [as the model expects; not tested]"
    yield "movements", f"{result['movements']:,} in {result['seconds']:.1f} s"
    yield "shown", f"{result['demonstrations']} demonstrations"
    if result["failed"]:
        yield "failed", f"{result['failed']:,}  {result['first_exception'] or ''}"
    yield from ((name, result[name]) for name in ("run", "report") if result[name])


def _pilco_lines(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    seconds, ahead = result.get("interaction_seconds"), result["next"]
    yield "trials", f"{result['trials']}" + (f", {seconds:g} s of interaction" if seconds else "")
    if "length" not in result and result.get("history"):
        yield "last trial", f"return {result['history'][-1]['return']:.4g}"
    if "length" not in result and ahead["cost"] is not None:
        yield "next cost", f"{estimate(ahead, 'cost')}  [predicted, with its middle 90%]"
    if ahead["risk"] is not None:
        yield (
            "next risk",
            f"{ahead['risk']:.0%} chance of leaving the safe ranges, from the known starts",
        )
    if ahead["cost"] is None:
        yield "next", "random actions; with no model yet, their risk is unknown"
    yield from (("misfit", words) for words in result["misfits"])
    yield from (("note", words) for words in result.get("notes", ()))


def _chain_lines(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    options = [x for x in result["skills"] if x["kind"] == "option"]
    chosen = ", ".join(dict.fromkeys(x["abstraction"] for x in options if x["abstraction"]))
    yield "goal", f"reached in {result['successes']:,} of {result['training_episodes']:,} episodes"
    yield "skills", f"{len(options)}" + f", in {chosen}" * bool(chosen)
    yield from (("note", note) for note in result["notes"])


def _segment_lines(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    segments = result["segments"]
    yield (
        "segments",
        f"{len(segments):,} of {len(result['skills']):,} skills, by the {result['target']}",
    )
    for (file, _), own in islice(groupby(segments, lambda x: (x["file"], x["episode"])), _MOST):
        cells = [f"{x['start']}-{x['end']}: {x['skill']}" for x in own]
        yield "rows: skill", f"{file}  {', '.join(cells[:_MOST])}{', ...' * (len(cells) > _MOST)}"
    if segments[-1]["episode"] >= _MOST:
        yield "...", "--json or --out gives them all"
    if tried := result.get("options"):
        yield "options", f"{tried['count']}, which at once earn {_estimate(tried, 'return')}"
    yield from (("note", note) for note in result["notes"])
    yield from _files(result, "FOLDER")


def _room_lines(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    skilled, innate = result["second_room"].values()
    yield "first room", ", ".join(f"{x:.0f}" for x in result["first_room"]) + " s, by episode"
    yield "solution", ", ".join(result["solution"])
    yield "acquired", ", ".join(result["acquired"])
    yield "second room", f"{skilled:.0f} s with those skills, {innate:.0f} s without"
    yield from _files(result, "FOLDER")


def _files(result: Mapping[str, Any], kind: str) -> Iterable[tuple[str, str]]:
    return result["files"].items() or [("files", f"none; --out {kind} saves them, with figures")]


def _synergy_lines(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    chosen = f", by the {result['rule']} rule" if result.get("rule") else ""
    yield "count", f"{result['count']} for {len(result['columns'])} columns{chosen}"
    yield "r2", f"{result['r2']:.3f}  [{result['method']} on the {result['signal']}]"
    if x := result.get("survival"):
        both = f"{x['projected']:.3g} through them, {x['unprojected']:.3g} without"
        yield x["measure"], f"{both}  [{x['episodes']} fresh episodes]"
    for i, weights in enumerate(result["weights"], 1):
        largest = sorted(zip(weights, result["columns"], strict=True), key=lambda x: -abs(x[0]))
        yield f"synergy{i}", ", ".join(f"{name} {weight:.2f}" for weight, name in largest[:5])
    for row in result.get("groups", ()):
        yield "group", f"{row['group']}: count {row['count']}, r2 {row['r2']:.3f}"
    for row in result.get("snapshots", ()):
        yield "snapshot", f"{row['steps']:>11,}: count {row['count']}, cosine {row['cosine']:.2f}"
    if x := result.get("comparison"):
        for name, chance in x["chance"].items():
            yield (
                "compared",
                f"{name} {x[name]:.3f}  [shuffled {chance['mean']:.3f}, p {chance['p']:.3f}]",
            )
    yield from (("note", note) for note in result.get("notes", ()))
    yield from _files(result, "FILE")


def _study_lines(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if "index" in result:
        yield "run", result["run"]
        return
    states = (f"{result[x]} {x}" for x in ("done", "failed", "unfinished") if result[x])
    yield "jobs", f"{result['jobs']}: {', '.join(states)}"
    for method, x in sorted(result["methods"].items(), key=lambda x: -x[1]["value"])[:20]:
        yield "IQM", f"{estimate(x, 'value')}  {method}"
    yield from ((name, result[name]) for name in ("study", "report") if result[name])


def _analysis_lines(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for row in result["snapshots"]:
        yield "step", f"{row['steps']:,}, from {row['samples']:,} samples"
        for name, x in row.get("surfaces", {}).items():
            shares = f"ruggedness {share(x['ruggedness'])}, mean error {x['mean_error']:.1%}"
            yield f"  {name}", f"range {x['range']:.4g}, of which {shares}"
        yield from ((f"  {x}", cosine(row[x])) for x in LOSSES if x in row)
    yield from ((name, result[name]) for name in ("file", "report") if result[name])


def _headline(result: Mapping[str, Any]) -> str:
    return _estimate(result, "score" if "score" in result else "return")


def _estimate(result: Mapping[str, Any], name: str) -> str:
    many = f"95% interval, {result['episodes']} fresh episodes"
    return f"{estimate(result, name)}  [{many if result[f'{name}_interval'] else 'one episode'}]"


def _task_table(tasks: Mapping[str, Any]) -> str:
    line = "{:<22}{:>12}{:>9}  {:<22}{}".format
    rows = [line("task", "observations", "actions", "by default", "")]
    for name, x in tasks.items():
        sizes, default = (
            (len(x["observations"]) or "", len(x["actions"]) or ""),
            f"{x['algo']}, {x['steps']:,} steps",
        )
        rows.append(line(name, *sizes, default, x["description"]))
    missing = [x["missing"] for x in tasks.values() if "missing" in x]
    missing = list({x.partition("`")[2]: x for x in missing}.values())  # one for each extra
    others = "Any other Gymnasium or MyoSuite id works too, also as module:Id."
    others += "\nFor `etude explore`: fishing and planar-arm, each also with -large."
    return "\n".join([*rows, "", *missing, others])
