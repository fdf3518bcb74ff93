"""System: all that PILCO is told about what it controls, by column. None of it is dynamics."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import numpy as np

from etude.core.errors import UsageError, unknown
from etude.core.task import Task
from etude.methods.pilco import objective as costs
from etude.methods.pilco.layout import Known, Layout, Transitions, observed_periods
from etude.methods.pilco.model import Model
from etude.methods.pilco.settings import MAX_COLUMNS, PilcoSettings
from etude.numerics.arrays import Array
from etude.numerics.costs import Saturating
from etude.numerics.feedback import shortest

_DECISION_SECONDS = 0.05
_ENDLESS = 200
"""Steps in a trial, if the task has no time limit."""
_MOST_LAG = 20


class System:
    def __init__(
        self, task: Task, settings: PilcoSettings, functions: Mapping[str, Callable[..., Any]]
    ) -> None:
        """`functions` may hold the user's `cost` and `starts`."""
        self.task, self.settings, self.functions = task, settings, functions
        self.names, actions = task.observations.names, task.actions
        if (count := len(self.names) + len(actions.names)) > MAX_COLUMNS:
            raise UsageError(
                f"{task.name} has {count} observations and actions, and PILCO can model at most "
                f"{MAX_COLUMNS}. Do with fewer, by --hide or synergies as --actions; or use SAC, "
                "which needs the fewest steps at that size: `etude train TASK --algo sac`."
            )
        self.horizon = task.horizon or _ENDLESS
        self.choices = actions.choices[0] if actions.whole and len(set(actions.choices)) == 1 else 0
        periods = np.zeros(len(self.names))
        periods[self._columns(settings.angles)] = settings.turn
        usual = int(_DECISION_SECONDS / (task.dt or 1) + 0.5 + 1e-9)
        hold = settings.hold or max(1, min(usual, self.horizon // 50))
        delay = settings.delay / (task.dt or 1) / hold
        if delay > _MOST_LAG:
            raise UsageError(
                f"A delay of {settings.delay:g} is {delay:.0f} decisions, and the limit is "
                f"{_MOST_LAG}. Give it in seconds, or raise hold."
            )
        idle = actions.scaled(np.zeros(len(actions.names))).clip(-1, 1).astype(float)
        self.known = Known(periods, self._columns(settings.speeds_of), hold, delay, idle)
        self.decisions = -(-self.horizon // hold)
        self.goal, self.widths = self._table(settings.goal), self._table(settings.widths)
        self.safe, self.start = (
            np.array([self._table({k: x[end] for k, x in table.items()}) for end in (0, -1)])
            for table in (settings.safe, settings.start)
        )
        self.middle, self.half = self.safe.mean(0), np.diff(self.safe, axis=0)[0] / 2
        self.circular = periods * (self.half < periods / 2)
        """The period of each angle whose safe range is less than a turn."""
        self._try_functions()

    def _columns(self, names: Iterable[str]) -> list[int]:
        folded = [name.casefold() for name in self.names]
        for name in names:
            if name.casefold() not in folded:
                raise unknown(f"observation of {self.task.name}", name, self.names)
        return [folded.index(name.casefold()) for name in names]

    def _table(self, values: Mapping[str, float]) -> Array:
        """An entry for each observation, which is NaN if it was not named."""
        row = np.full(len(self.names), np.nan)
        row[self._columns(values)] = list(values.values())
        return row

    def _try_functions(self) -> None:
        if cost := self.functions.get("cost"):
            blanks = np.zeros(len(self.names)), np.zeros(len(self.known.idle))
            try:
                jax.eval_shape(jax.grad(lambda *x: cost(*x).reshape(())), *blanks)
            except Exception as error:  # it is the user's code
                raise UsageError(
                    "cost(observation, action) must give one number, computed with jax.numpy and "
                    f"without `if` on its inputs. It failed with: {str(error).splitlines()[0]}"
                ) from error
        if "starts" in self.functions:
            self.drawn_starts(np.random.default_rng(0), 2)

    def drawn_starts(self, rng: np.random.Generator, count: int) -> Array:
        rows = np.asarray(self.functions["starts"](rng, count), float)
        if rows.shape != (count, len(self.names)) or not np.isfinite(rows).all():
            raise UsageError(
                f"starts(rng, {count}) must give finite observations of shape "
                f"{(count, len(self.names))}, and gave shape {rows.shape}."
            )
        return rows

    def model(self, layout: Layout, data: Transitions) -> Model:
        settings, inputs = self.settings, layout.modelled + layout.width
        published, size = settings.method == "moments", settings.basis
        if size is None:
            size = 128 if inputs <= 5 else 320
            size = min(300, -(-len(data.states) // 50) * 50) if published else size
        pairing = not published if settings.pairing is None else settings.pairing
        model = Model(layout, data, size, pairing, sloped=not published)
        marks = layout.at_rest(np.vstack([self.goal, self.safe, self.start]))
        model.make_room(marks)
        return model

    def objective(self, layout: Layout, steps: Transitions) -> costs.Objective:
        """`steps` may hold transitions that are not whole."""
        data, known = steps.whole, steps.rows(np.isfinite(steps.reached).all(1))
        ended = known.rows(known.terminal)
        if cost := self._given_cost(layout, data):
            met = costs.costs_of(
                costs.Objective(cost), known._replace(actions=np.nan_to_num(known.actions))
            )
            wanted = bool(len(ended.states)) and met[known.terminal].mean() < np.median(met)
            last = after = met[known.terminal].mean() if wanted else max(met.max(), met.min() + 1)
        else:
            going = data.rows(~data.terminal) if not data.terminal.all() else data
            unit = max(np.ptp(going.rewards), np.abs(ended.rewards).max(initial=0) / 10)
            unit = max(unit, abs(going.rewards.mean()) * bool(len(ended.states))) or 1.0
            cost = costs.learned_cost(layout, going, 128, unit)
            if len(ended.states):
                last, after = -ended.rewards.mean() / unit, 0.0
                wanted = last < -going.rewards.mean() / unit * self.decisions / 2
            elif costs.tells_nothing(data):
                cost = costs.curious_cost(layout, data)
        ending = costs.fit_ending(layout, known, last, after, wanted) if len(ended.states) else None
        fence = costs.Fence(
            layout.shown, *np.nan_to_num([self.middle, 1 / self.half, self.circular])
        )
        return costs.Objective(cost, ending, fence if self.settings.safe else None)

    def _given_cost(self, layout: Layout, data: Transitions) -> Any:
        actions, own = self.task.actions, None if self.settings.cost else self.task.stated_cost
        if self.settings.goal:
            own = self._goal_cost(layout, data)
        if isinstance(own, Saturating):
            return costs.saturating_cost(layout, own)
        if function := self.functions.get("cost", own):
            bounds = np.array([actions.middle, actions.half_range], float)
            return costs.given_cost(layout, costs.Given(function, own is None), bounds, data)
        return None

    def _goal_cost(self, layout: Layout, data: Transitions) -> Saturating:
        """An angle's width is a radian, and another's is how far it has been from its goal."""
        aimed, periods = np.flatnonzero(~np.isnan(self.goal)), observed_periods(layout.sight)
        usual = np.sqrt(np.mean((layout.shown(np, data.reached) - self.goal) ** 2, 0))
        usual = np.fmin(usual, self.half / 2)
        angles, plain = aimed[periods[aimed] > 0], aimed[periods[aimed] == 0]
        turns = np.eye(len(periods))[:, angles] * 2 * np.pi / periods[angles]
        widths = np.where(np.isnan(self.widths), np.where(usual > 0, usual, 1), self.widths)
        arcs = np.nan_to_num(self.widths[angles] * 2 * np.pi / periods[angles], nan=1.0)
        rows = np.concatenate([plain, len(periods) + np.arange(2 * len(angles))])
        matrix = np.eye(len(periods) + 2 * len(angles))[:, rows] / [*widths[plain], *arcs, *arcs]
        goal = np.nan_to_num(self.goal)
        target = np.concatenate([goal, np.sin(goal @ turns), np.cos(goal @ turns)]) @ matrix
        return Saturating(turns, matrix, target)

    def is_unsafe(self, observations: Array) -> Array:
        return (np.abs(shortest(np, observations - self.middle, self.circular)) > self.half).any(-1)
