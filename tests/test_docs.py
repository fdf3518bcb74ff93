import dataclasses
import re
from pathlib import Path

import pytest

from etude.methods.rl.settings import ALGORITHMS, DEFAULTS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    f"{page.stem} {i}": code
    for page in PAGES
    for i, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


def settings_table():
    """The table in docs/settings.md. `python tests/test_docs.py` prints it."""
    rows = {}
    for column, (algo, kind) in enumerate(ALGORITHMS.items()):
        for field in dataclasses.fields(kind):
            row = rows.setdefault(
                field.name, ["-", "-", field.metadata["help"].replace("*", r"\*")]
            )
            default = DEFAULTS[algo].get(field.name, field.default_factory())
            row[column] = "" if default in (None, (), {}) else str(default).strip("()")
    lines = (f"| `{name}` | {' | '.join(row)} |" for name, row in rows.items())
    return "\n".join(["| Setting | PPO | SAC | Meaning |", "|---|---|---|---|", *lines])


def test_the_settings_page_is_current():
    assert settings_table() in (ROOT / "docs/settings.md").read_text()


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_run(name, monkeypatch):
    import etude

    train, distill = etude.train, etude.distill
    small = {"steps": 4096, "report": False, "quiet": True, "threads": 1}
    monkeypatch.setattr(etude, "train", lambda task, **given: train(task, **given | small))
    monkeypatch.setattr(etude, "distill", lambda expert, **given: distill(expert, **given | small))
    exec(EXAMPLES[name], names := {})
    assert names["run"].result["steps"] == 4096 if "run" in names else names["solved"] > 100


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()


if __name__ == "__main__":
    print(settings_table())
