"""What a command's result looks like, as JSON and as text."""

from collections.abc import Mapping
from typing import Any

from etude.reports.numbers import estimate


def as_json(command: str, value: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    match command:
        case "train" | "resume":
            report = str(value.report_file) if options["report"] else None
            return value.result | {"run": str(value.path), "report": report}
        case "record":
            widths = {signal: len(names) for signal, names in value.names.items()}
            counts = {"episodes": len(value.lengths), "rows": sum(value.lengths)}
            return {"recording": options["out"], **counts, "signals": widths}
        case "video" | "report":
            return {command: str(value)}
        case "tasks":
            return {"tasks": value}
    return value


def as_text(result: Mapping[str, Any]) -> str:
    if "tasks" in result:
        return _task_table(result["tasks"])
    lines = {name: _estimate(result, name) for name in ("score", "return") if name in result}
    if noisy := result.get("with_noise"):
        lines["noisy"] = _estimate(noisy, "score" if "score" in noisy else "return")
    if result.get("diverged"):
        lines["diverged"] = f"{result['diverged']} episodes, which ended there"
    if "steps" in result:
        lines["steps"] = f"{result['steps']:,} in {result['seconds']:.1f} s"
    if "signals" in result:
        lines["rows"] = f"{result['rows']:,} in {result['episodes']} episodes"
        lines["signals"] = ", ".join(f"{name} ({n})" for name, n in result["signals"].items())
    lines |= {
        name: result[name] for name in ("run", "recording", "video", "report") if result.get(name)
    }
    return "\n".join(f"{name:<10}{text}" for name, text in lines.items())


def _estimate(result: Mapping[str, Any], name: str) -> str:
    many = f"95% interval, {result['episodes']} fresh episodes"
    return f"{estimate(result, name)}  [{many if result[f'{name}_interval'] else 'one episode'}]"


def _task_table(tasks: Mapping[str, Any]) -> str:
    line = "{:<20}{:>12}{:>9}  {:<22}{}".format
    rows = [line("task", "observations", "actions", "by default", "")]
    for name, x in tasks.items():
        sizes, default = (
            (len(x["observations"]) or "", len(x["actions"]) or ""),
            f"{x['algo']}, {x['steps']:,} steps",
        )
        rows.append(line(name, *sizes, default, x["description"]))
    missing = [x["missing"] for x in tasks.values() if "missing" in x][:1]
    others = "Any other Gymnasium or MyoSuite id works too, also as module:Id."
    return "\n".join([*rows, "", *missing, others])
