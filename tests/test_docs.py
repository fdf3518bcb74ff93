import dataclasses
import re
from pathlib import Path

import pytest

from etude.methods.catalogue import DEFAULTS, METHODS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    f"{page.stem} {i}": code
    for page in PAGES
    for i, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


def settings_table(**titles):
    """A table in docs/settings.md. `python tests/test_docs.py` prints them."""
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


TABLES = {
    "train and distill": settings_table(ppo="PPO", sac="SAC"),
    "pilco": settings_table(pilco="Default"),
    "explore": settings_table(explore="Default"),
    "chain": settings_table(chain="Default"),
}


@pytest.mark.parametrize("title", TABLES)
def test_the_settings_page_is_current(title):
    assert TABLES[title] in (ROOT / "docs/settings.md").read_text()


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_run(name, monkeypatch):
    import etude

    train, distill = etude.train, etude.distill
    small = {"steps": 4096, "report": False, "quiet": True, "threads": 1}
    monkeypatch.setattr(etude, "train", lambda task, **given: train(task, **given | small))
    monkeypatch.setattr(etude, "distill", lambda expert, **given: distill(expert, **given | small))
    exec(EXAMPLES[name], names := {})
    if "skills" in names:
        assert names["reachable"].tolist() == [True, False]
        return
    assert names["run"].result["steps"] == 4096 if "run" in names else names["solved"] > 100


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()


if __name__ == "__main__":
    print("\n\n".join(f"## {title}\n\n{table}" for title, table in TABLES.items()))
