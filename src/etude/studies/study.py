"""`study`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from etude.api.diagnosing import speaker
from etude.core.errors import EtudeError, UsageError
from etude.core.files import VERSIONS, PathLike, nearby, write_bytes, write_json
from etude.core.interrupts import exiting_on_signals
from etude.core.run import Run
from etude.core.settings import checked
from etude.core.threads import available_cores
from etude.reports import plates
from etude.studies.design import SHIPPED, Design
from etude.studies.outcomes import Outcome, outcome_of, summarise
from etude.studies.pools import ClusterPool, LocalPool
from etude.studies.roster import Roster


def study(
    file: PathLike,
    *,
    out: PathLike | None = None,
    scheduler: str | None = None,
    index: int | None = None,
    work: bool = True,
    allow: Sequence[str] | None = None,
    threads: int | None = None,
    report: bool = True,
    figures: str | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Do whatever is left of a study's runs, and report on them all.

    Args:
        file: A study file, or the name of a shipped study.
        out: The study's folder; by default runs/ and the file's name, with a number added if
            another study file has that.
        scheduler: A Dask scheduler's address. Without one, jobs run in local processes.
        index: Do only this job, counted from 0, and write no report.
        work: If false, check the file and report on what there is.
        allow: Modules that the file's tasks may have imported.
        threads: Cores to use on this machine.
        report: Write report.html.
        figures: Also save each of the page's figures, as pdf or svg, with its numbers as CSV.
        quiet: Show no progress.
    """
    if not Path(file).exists() and str(file) not in SHIPPED:
        raise UsageError(
            f"{file} does not exist. Give a study file, or one of: {', '.join(SHIPPED)}. "
            + nearby(Path(file))
        )
    if scheduler is not None and (threads or index is not None or not work):
        raise UsageError(
            "With a scheduler, the workers do all jobs. Leave threads, index and work unset."
        )
    if index is not None and not work:
        raise UsageError("An index names a job to do. Give it, or turn work off; not both.")
    drawn = plates.checked_kind(figures, report and index is None)
    design = Design(Path(file) if Path(file).exists() else SHIPPED[str(file)])
    cores = min(checked("threads", threads, int | None, 1, 1024) or 1024, available_cores())
    allowed = [allow] if isinstance(allow, str) else allow or ()
    with Roster(design, out, allowed, 1024 if scheduler else cores) as roster:
        folder, chosen = roster.shown_folder, slice(None)
        if index is not None:
            index = checked("index", index, int, 0, len(roster.jobs) - 1)
            chosen = slice(index, index + 1)
        left = [x for x in roster.jobs[chosen] if not roster.is_done(x)]
        roster.rehearse(left)
    if left and work:
        say, widest = speaker(quiet), max(roster.order(x).settings["threads"] for x in left)
        local = LocalPool(min(len(left), max(1, cores // widest)))
        with exiting_on_signals(), local if scheduler is None else ClusterPool(scheduler) as pool:
            roster.mark()
            say(f"Jobs left: {len(left)}, in {folder}. If stopped, run the study again.")
            roster.carry_out(pool, left, say)
        roster.require_unchanged(left)
    jobs = roster.jobs[chosen]
    if index is not None:
        if (done := outcome_of(jobs[0], roster.folder)).reason or done.status != "done":
            raise EtudeError(f"Job {index} is not done: {done.reason or 'another process has it.'}")
        return {"index": index, "jobs": len(roster.jobs), "run": str(folder / jobs[0].folder)}
    roster.mark()
    with plates.saved_beside(folder / "report.html", drawn):
        found = _conclude(design, [outcome_of(x, roster.folder) for x in jobs], folder, report)
    if work and found["failed"] == found["jobs"]:
        raise EtudeError(
            f"Every run in {folder} failed. The first: {found['failures'][0]['reason']}"
        )
    return found


def _maps(outcomes: Sequence[Outcome], folder: Path) -> list[str]:
    """For goal babbling: where each method went and aimed, with the first seed, task by task."""
    from etude.reports.repertoire_page import maps

    tasks: dict[str, dict[str, Run]] = {}
    for job in (x.job for x in outcomes if x.status == "done"):
        if (run := Run(folder / job.folder)).movements_file.exists():
            tasks.setdefault(job.trial.task, {}).setdefault(job.trial.method, run)
    return [part for runs in tasks.values() for part in maps(dict(list(runs.items())[:8]))]


def _conclude(
    design: Design, outcomes: Sequence[Outcome], folder: Path, report: bool
) -> dict[str, Any]:
    from etude.core.tables import write_table

    summary = {"format": VERSIONS["study"], "name": design.path.stem} | summarise(outcomes)
    write_json(folder / "study.json", summary)
    jobs = [x.job for x in outcomes]
    columns: list[tuple[str, Any]] = [("index", list(range(len(jobs))))]
    columns += [(x, [getattr(job.trial, x) for job in jobs]) for x in ("task", "method", "draw")]
    columns += [(x, [str(job.trial.settings.get(x, "")) for job in jobs]) for x in design.searched]
    columns += [(x, [getattr(job, x) for job in jobs]) for x in ("seed", "folder")]
    columns += [(x, [getattr(y, x) for y in outcomes]) for x in ("status", "measure", "reason")]
    columns += [(x, [float(getattr(y, x)) for y in outcomes]) for x in ("value", "seconds")]
    write_table(folder / "runs.csv", columns)
    page = folder / "report.html"
    page.unlink(missing_ok=True)
    if report:
        from etude.reports.study_page import study_page

        write_bytes(page, study_page(summary, _maps(outcomes, folder)).encode())
    return summary | {"study": str(folder), "report": str(page) if report else None}
