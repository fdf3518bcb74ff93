"""A run in words: what its figures mean, and any help that training had."""

from collections.abc import Iterator, Mapping
from typing import Any

from etude.core.run import Run
from etude.reports.numbers import estimate, stage_starts


def method(run: Run) -> str:
    if not run.finished:
        return "This run has not finished. The expert below is its best policy so far."
    return " ".join([*_scoring(run.config, run.result), *_help(run.config, run.result)])


def _scoring(config: Mapping[str, Any], result: Mapping[str, Any]) -> Iterator[str]:
    count, noisy = result["episodes"], result.get("with_noise")
    yield (
        f"The best snapshot, from step {result['best_at']:,}, acting without noise on the task's "
        "true physics,"
    )
    if count > 1:
        yield f"over {count} episodes that had no part in choosing it."
    else:
        yield "in one episode."
    if noisy:
        name = "score" if "score" in noisy else "return"
        yield (
            f"It was chosen under action noise of sd {config['eval_noise']:g}; under that noise, "
            f"over {noisy['episodes']} fresh episodes, its {name} is {estimate(noisy, name)}."
        )
    if result["diverged"]:
        yield f"The simulation diverged in {result['diverged']} episodes, which ended there."


def _help(config: Mapping[str, Any], result: Mapping[str, Any]) -> Iterator[str]:
    if "expert" in config:
        yield (
            f"For the first {config['imitation']:.0%} of the budget it only imitated its teacher, "
            f"whose advice faded over the next {config['guidance']:.0%}."
        )
        if noisy := result.get("expert", {}).get("with_noise"):
            name = "score" if "score" in noisy else "return"
            yield f"Under the noise, the teacher's {name} is {estimate(noisy, name)}."
    if "targets" in config:
        yield (
            f"It gives {config['targets']} {config['actions']} targets to a controller that "
            f"acts at every {config['feedback']} step."
        )
    if "residual" in config:
        residual = f", with a residual of up to {config['residual']:g}" * bool(config["residual"])
        yield f"It acts through synergies{residual}."
    if "projection" in config:
        yield f"A layer is projected on components that were {config['projection_weights']}."
    if result["practice_physics"]:
        yield (
            f"The first {config['practice']:.0%} of training used cheaper physics "
            f"({result['practice_physics']} for each step)."
        )
    if "cut_episodes" in config:
        yield f"Training episodes were cut at {config['cut_episodes']} steps, so they earn less."
    if config.get("archive"):
        yield f"{config['archive']:.0%} of training episodes began in states visited before."
    if config.get("training_parameters"):
        yield f"Training set {_listed(config['training_parameters'])}."
    if config.get("shaping"):
        yield f"It learned from a shaped reward, with weights {_listed(config['shaping'])}."
    if config.get("curriculum"):
        total, reached = len(config["curriculum"]), len(result["stages_began"])
        yield f"It passed {reached - 1} of the curriculum's {total} stages."
    if result.get("derived_features"):
        yield "The policy derives the task's features from the observations."
    if config.get("hide"):
        yield f"The policy did not see {', '.join(config['hide'])}."
    if result["privileged_critic"]:
        yield "The critic saw more than the policy."


def stages(run: Run) -> Iterator[list[str]]:
    """For each stage of the curriculum: its name, when it began, what it sets and what ends it."""
    began = stage_starts(run.metrics)
    for i, stage in enumerate(run.config["curriculum"]):
        weights = {f"weight of {name}": x for name, x in stage.get("shaping", {}).items()}
        rules = {name: stage[name] for name in ("score", "mean_return", "steps") if name in stage}
        yield [
            f"{i + 1} {stage.get('name', '')}",
            f"{began[i]:,.0f}" if i < len(began) else "not reached",
            _listed(stage.get("parameters", {}) | weights),
            _listed(rules, " or "),
        ]


def _listed(values: Mapping[str, float], joint: str = ", ") -> str:
    shown = (f"{x:,}" if isinstance(x, int) else f"{x:.4g}" for x in values.values())
    return joint.join(f"{name} {x}" for name, x in zip(values, shown, strict=True))
