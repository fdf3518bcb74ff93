"""What a run of skill chaining has found, for result.json."""

from typing import Any

from etude.core.policy import Policy
from etude.methods.skills.learner import Chaining, State


def summary(learner: Chaining, state: State, kept: Policy) -> dict[str, Any]:
    """`skills` are the kept policy's, numbered from 1. A target of 0 is the task's goal."""
    arrays, names = kept.stages[0].arrays, list(learner.library)
    skills = [
        {
            "skill": number,
            "kind": "option" if arrays["allowed"][number].any() else "subgoal",
            "target": int(arrays["target"][number]),
            "made_at": int(step),
            "abstraction": names[int(choice)] if choice >= 0 else None,
            "margin": margin if choice >= 0 else None,
        }
        for number, (step, choice, margin) in zip(
            range(1, len(arrays["target"])), state.arrays["births"].tolist(), strict=False
        )
    ]
    notes = learner.shown.notes if learner.shown else []
    counts = {"training_episodes": state.counts["episodes"], "successes": state.counts["successes"]}
    return counts | {"skills": skills, "notes": notes + _notes(learner, state)}


def _notes(learner: Chaining, state: State) -> list[str]:
    counts, settings = state.counts, learner.settings
    if learner.tree(state).allowed[1:].any():
        return []
    if not counts["successes"]:
        advice = "Give it more steps or demonstrations; an episode must terminate at the goal."
        if counts["failures"]:
            advice = (
                f"Of its episodes, {counts['failures']:,} terminated with a reward that looked "
                "like failure. If some were at the goal, set goal_reward."
            )
        reached = f"The goal was never reached in {counts['steps']:,} steps"
        return [f"{reached}, so no skill could be made. {advice}"]
    if not settings.options:
        return []
    return [
        f"No skill could be made yet: the goal was reached {counts['successes']:,} times, which is "
        "too few, or by too short a way. Give it more steps."
    ]
