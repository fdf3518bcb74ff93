import dataclasses
import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest
import tyro

import etude
from etude.api.configuration import read_config
from etude.api.learners import planned
from etude.bodies.own import keys
from etude.cli.commands import COMMANDS
from etude.cli.main import STYLE
from etude.methods.catalogue import DEFAULTS, METHODS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
INNER = (
    "Run.used",
    "Run.claim",
    "Run.locked",
    "Run.note_start",
    "Run.append_metrics",
    "Run.rewind",
    "Policy.on",
    "Policy.check",
    "Policy.require_fit",
    "Synergies.in_order",
    "ModelTask.observations",
)
"""Members that only etude itself has use for."""


def blocks(language):
    return {
        f"{page.stem} {i}": code
        for page in PAGES
        for i, code in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
        )
    }


EXAMPLES, FILES = blocks("python"), blocks("toml")


def settings_table(**titles):
    """A table in docs/settings.md. `python tests/test_docs.py` rewrites them, and the reference."""
    rows = {}
    for column, algo in enumerate(titles):
        for field in dataclasses.fields(METHODS[algo]):
            meaning = field.metadata["help"].replace("*", r"\*")
            row = rows.setdefault(field.name, [*"-" * len(titles), meaning])
            default = DEFAULTS[algo].get(field.name, field.default_factory())
            row[column] = "" if default in (None, (), {}) else str(default).strip("()")
    lines = [["Setting", *titles.values(), "Meaning"], ["---"] * (len(titles) + 2)]
    lines += [[f"`{name}`", *row] for name, row in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def keys_table():
    places = {"top": keys.TopKeys} | {f"[goal] {k}": x for k, x in keys.GOALS.items()}
    lines = ["| In | Key | Default | Meaning |", "| --- | --- | --- | --- |"]
    for place, kind in (places | {"[vary.NAME]": keys.VaryKeys}).items():
        for field in dataclasses.fields(kind):
            default, meaning = (
                field.default_factory() or "",
                field.metadata["help"].replace("*", r"\*"),
            )
            lines.append(f"| {place} | `{field.name}` | {str(default).strip('()')} | {meaning} |")
    return "\n".join(lines)


TABLES = {
    "train and distill": settings_table(ppo="PPO", sac="SAC"),
    "pilco": settings_table(pilco="Default"),
    "explore": settings_table(explore="Default"),
    "chain": settings_table(chain="Default"),
    "task files": keys_table(),
}


def entry(name, thing, depth):
    """A heading, a call and a docstring, whose arguments become a list."""
    call = ""
    if inspect.isfunction(thing):
        signature = inspect.signature(thing)
        plain = [
            x.replace(annotation=x.empty)
            for x in signature.parameters.values()
            if x.name not in ("self", "cls")
        ]
        returned = re.sub(
            r"\b(\w+\.)+|'", "", inspect.formatannotation(signature.return_annotation)
        )
        call = f"`{name}{inspect.Signature(plain)} -> {returned}`\n\n"
    text = re.sub(r"\n {8}", " ", inspect.cleandoc(thing.__doc__ or "")).replace("Args:\n", "")
    text = re.sub(r"(?m)^    ([*\w]+): ", r"- `\1`: ", text)
    return f"{'#' * depth} {name}\n\n{call}" + re.sub(r"(?m)^(>>>|\.\.\.) ", "    ", text)


def reference():
    """docs/reference.md, from the docstrings."""
    parts = ["# Python reference\n\nEach is `etude.NAME`. [Settings](settings.md) are keywords."]
    for name in sorted(dir(etude), key=lambda x: (x[0].isupper(), x)):
        parts.append(entry(name, thing := getattr(etude, name), 2))
        members = vars(thing).items() if inspect.isclass(thing) else ()
        for member, x in ((k, getattr(x, "__func__", x)) for k, x in members if k[0] != "_"):
            if (
                (inspect.isfunction(x) or isinstance(x, property))
                and x.__doc__
                and f"{name}.{member}" not in INNER
            ):
                parts.append(entry(f"{name}.{member}", x, 3))
    return "\n\n".join(parts) + "\n"


@pytest.mark.parametrize("title", TABLES)
def test_the_settings_page_is_current(title):
    assert TABLES[title] in (ROOT / "docs/settings.md").read_text()


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text() == reference()


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_run(name, monkeypatch):
    train, distill = etude.train, etude.distill
    small = {"steps": 4096, "report": False, "quiet": True, "threads": 1}
    monkeypatch.setattr(etude, "train", lambda task, **given: train(task, **given | small))
    monkeypatch.setattr(etude, "distill", lambda expert, **given: distill(expert, **given | small))
    shutil.copy(ROOT / "examples/arm.xml", ".")
    exec(EXAMPLES[name], names := {})
    if "skills" in names:
        assert names["reachable"].tolist() == [True, False]
        return
    assert names["run"].result["steps"] == 4096 if "run" in names else names["solved"] > 100


@pytest.mark.parametrize("name", FILES)
def test_each_toml_file_is_one_that_etude_takes(name):
    shutil.copy(ROOT / "examples/arm.xml", ".")
    (file := Path("given.toml")).write_text(text := FILES[name])
    if text.startswith("tasks"):
        assert etude.study(file, work=False, report=False)["jobs"] > 1
    elif text.startswith(("model", "rate")):
        assert etude.check(file, picture=False)["problems"] == []
    else:
        task = "arm-reach" if "spread" in text else "baoding-p1"
        assert planned(task, read_config(file)).settings.budget or "minutes" in text


@pytest.mark.parametrize(
    "line",
    sorted(
        {x for code in blocks("sh").values() for x in code.splitlines() if x.startswith("etude ")}
    ),
)
def test_each_command_line_has_options_that_exist(line):
    _, name, *rest = shlex.split(line, comments=True)
    assert isinstance(tyro.cli(COMMANDS[name], args=rest, config=STYLE), COMMANDS[name])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        found = page.parent / target if target else page
        assert found.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", found.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles]


if __name__ == "__main__":
    page = (ROOT / "docs/settings.md").read_text()
    for title, table in TABLES.items():
        page = re.sub(
            rf"(?i)(## {title}\n(?:[^|\n].*\n|\n)*?)(\|.*\n)+",
            lambda x, table=table: f"{x[1]}{table}\n",
            page,
        )
    (ROOT / "docs/settings.md").write_text(page)
    (ROOT / "docs/reference.md").write_text(reference())
