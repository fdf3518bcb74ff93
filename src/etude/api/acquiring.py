"""`rooms`."""

from pathlib import Path
from typing import Any

from etude.api.folders import Folder
from etude.core.files import PathLike
from etude.core.threads import thread_budget
from etude.methods.skills.acquisition import acquire
from etude.methods.skills.segmenting import Cutting, described
from etude.reports import plates


def rooms(
    *, seed: int = 0, out: PathLike | None = None, report: bool = True, figures: str | None = None
) -> dict[str, Any]:
    """A simulated robot solves one room, finds skills in its solutions, and uses them in another.

    Times are simulated seconds.

    Args:
        seed: Chooses where things are mounted, and the order of the robot's experiments.
        out: A folder for rooms.json and report.html.
        report: Write that page.
        figures: Also save each of the page's figures, as pdf or svg, with its numbers as CSV.
    """
    seed, folder = Cutting(seed=seed).seed, None if out is None else Folder(Path(out), "rooms", ())
    drawn = plates.checked_kind(figures, out and report)
    with thread_budget(1):
        story = acquire(seed)
    second = {name: round(x.seconds, 2) for name, x in story.second.items()}
    found = {
        "seed": seed,
        "first_room": [round(x.seconds, 2) for x in story.practice],
        "solution": story.practice[-1].actions,
        "acquired": list(story.skills),
        "second_room": second,
        "ratio": second["with_skills"] / second["without_skills"],
    }
    if not folder:
        return found | {"files": {}}
    from etude.reports.segment_page import rooms_page

    with plates.saved_beside(folder.page, drawn):
        page = rooms_page(story, described(story.solutions, story.cuts)) if report else None
        return found | {"files": folder.write(found, {"report.html": page} if page else {})}
