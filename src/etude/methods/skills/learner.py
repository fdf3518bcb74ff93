"""The learner behind `etude chain`: act, replay, and grow the tree."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from etude.core.errors import TrainingError, UsageError
from etude.core.learner import Samples
from etude.core.policy import Policy
from etude.core.ring import Ring
from etude.core.seeds import generator
from etude.core.stages import Stage
from etude.core.task import Task
from etude.core.trees import Loose
from etude.methods.skills import subgoals
from etude.methods.skills.abstractions import library_of
from etude.methods.skills.demonstrations import Shown, imitating
from etude.methods.skills.discovery import ENOUGH, FEW, Birth, Discovery
from etude.methods.skills.entries import Entry, entry_of, joined, with_entry
from etude.methods.skills.episodes import Player
from etude.methods.skills.settings import MAX_COLUMNS, ChainSettings
from etude.methods.skills.survey import SURVEY_STEPS, Survey, basis_for, moves_of
from etude.numerics import fourier
from etude.numerics.arrays import Array
from etude.numerics.options import Tree, desk_for
from etude.numerics.temporal_difference import ACTION, FAILURE, GOAL, REWARD, STATE, Rules, replay

TOP_FEATURES = 1600
"""The most in the top level's basis, unless its order is given."""
_STORED, _EPISODES, _WINDOW = 200_000, 1000, 1000
"""The most steps and episodes that are kept, and the most steps that are replayed in a row."""
_ARRAYS, _FORM = Tree._fields[:-3], Tree._fields[-3:]
_COUNTS = ("steps", "episodes", "successes", "failures", "surveyed", "on_trial")
_RECENT = 30
"""Episodes from which options are made."""


class State(NamedTuple):
    arrays: Loose
    """The tree's, the survey's, `episodes` (first row, last row) and `births`."""
    rows: Ring
    rng: np.random.Generator
    counts: dict[str, int]


class Chaining:
    metrics: tuple[str, ...] = ("return", "reached", "length", "options")

    def __init__(self, task: Task, settings: ChainSettings, shown: Shown | None = None) -> None:
        self.shown, self.rehearsals = shown, 10 if settings.published else 2
        self.task, self.settings, self.columns = task, settings, len(task.observations.names)
        if self.columns > MAX_COLUMNS:
            raise UsageError(
                f"{task.name} shows {self.columns} numbers, and skill chaining takes at most "
                f"{MAX_COLUMNS}. Show fewer, or use `etude train`."
            )
        self.moves = moves_of(task.actions, settings.levels)
        self.player = Player(task, self.moves)
        self.library = library_of(task, settings.abstractions)
        named = (x for x in settings.subgoals if x.lower() != subgoals.VISITS)
        self.regions = [subgoals.named_region(x, task) for x in named]
        self.form = settings.basis == "products", not settings.published, settings.patience
        for order in (settings.order, settings.option_order * (not self.library)):
            basis_for(np.ones(self.columns), order, settings.coupling, TOP_FEATURES)
        self._rates: dict[bytes, Array] = {}

    def init(self) -> State:
        room = min(_STORED, 20 * _STORED // self.columns)
        room *= bool(self.settings.options or self.settings.replay)
        rows = Ring(max(room, 2 * len(self.player.rows)), STATE + self.columns, float, 20_000)
        arrays = Loose(episodes=np.zeros((0, 2), np.int64))
        rng = generator(self.settings.seed, "chaining")
        state = State(arrays, rows, rng, dict.fromkeys(_COUNTS, 0))
        self.plant(state, Survey.blank(self.columns))
        return state

    def spent(self, state: State) -> int:
        return state.counts["steps"]

    def tree(self, state: State) -> Tree:
        return Tree._make([*(state.arrays["tree"][name] for name in _ARRAYS), *self.form])

    def keep(self, state: State, tree: Tree) -> None:
        state.arrays["tree"] = dict(zip(_ARRAYS, tree, strict=False))

    def discovery(self, state: State) -> Discovery:
        return Discovery(self.settings, Survey(**state.arrays["survey"]), self.library, state.rng)

    def plant(self, state: State, survey: Survey) -> None:
        """Start again from a top level that knows nothing, and the user's subgoals."""
        state.arrays["survey"], state.arrays["births"] = survey._asdict(), np.zeros((0, 3))
        self.keep(state, joined([self._top_level(survey)], *self.form))
        for region in self.regions:
            self._add_subgoal(state, region)

    def _top_level(self, survey: Survey) -> Entry:
        widths = (survey.box[1] - survey.box[0]) / survey.pace
        basis = basis_for(widths, self.settings.order, self.settings.coupling, TOP_FEATURES)
        return Entry.blank(survey.box, *basis, np.ones(len(self.moves), bool))

    def _add_subgoal(self, state: State, region: Array) -> None:
        tree, none = self.tree(state), np.zeros(len(self.moves), bool)
        entry = Entry.blank(tree.box[0], 0 * tree.orders[0], 1, none)._replace(region=region)
        self.register(state, Birth(with_entry(tree, len(tree.target), entry), -1, 0.0))

    def register(self, state: State, birth: Birth) -> None:
        self.keep(state, birth.tree)
        noted = [self.spent(state), birth.abstraction, birth.margin]
        state.arrays["births"] = np.vstack([state.arrays["births"], noted])

    def rules(self, state: State) -> Rules:
        settings, survey, tree = self.settings, Survey(**state.arrays["survey"]), self.tree(state)
        if (key := tree.orders.tobytes()) not in self._rates:
            bases = zip(tree.orders, tree.coupling, strict=True)
            each = [fourier.rates(*x, tree.products, settings.falloff) for x in bases]
            self._rates = {
                key: np.array([np.pad(x, (0, max(map(len, each)) - len(x))) for x in each])
            }
        costs, step_cost = settings.rewards == "costs", survey.shift - survey.rewards[1]
        return Rules(
            self._rates[key],
            settings.step_size,
            settings.sharing,
            settings.gamma,
            settings.trace,
            greedy=(settings.update == "q", settings.published or settings.update == "q"),
            shift=survey.shift * costs,
            ceiling=0.0 if costs else np.inf,
            failure=-step_cost * self._penalty(state) * costs,
            bonus=10 * settings.patience * step_cost * (settings.published and not costs),
        )

    def is_goal(self, state: State, reward: float) -> bool:
        return Survey(**state.arrays["survey"]).is_goal(reward, self.settings.goal_reward)

    def _penalty(self, state: State) -> float:
        """What a failure costs, in steps: more than the way to the goal, or than has been tried.

        Any more would be a cliff, which smooth values cannot follow.
        """
        lengths = np.diff(self._won(state)[-10:])
        steps = 2 * np.median(lengths) if len(lengths) else 30 + 2 * state.counts["failures"]
        return min(steps, self.player.horizon, 1000)

    def _won(self, state: State) -> Array:
        spans = state.arrays["episodes"]
        return spans[state.rows.rows[spans[:, 1] % len(state.rows.rows), ACTION] == GOAL]

    def step(self, state: State, progress: float) -> tuple[State, Samples]:
        """Some episodes: one at first, and more as the run goes on."""
        played = self._practise(state) if state.counts["surveyed"] else self._survey(state)
        if not np.isfinite(state.arrays["tree"]["weights"]).all():
            raise TrainingError(
                f"The values diverged by step {self.spent(state):,}. Lower step_size or trace, or "
                'set update = "sarsa".'
            )
        reached = np.array([x[-1, ACTION] == GOAL for x in played])
        if self.settings.options and reached.any():
            self._grow(state)
        return state, {
            "return": np.array([x[:, REWARD].sum() for x in played]),
            "reached": reached,
            "length": np.array([len(x) - 1 for x in played]),
            "options": np.array(self.tree(state).allowed[1:].any(1).sum()),
        }

    def _survey(self, state: State) -> list[Array]:
        """Scale everything to any demonstrations and, unless they have rewards, to random steps."""
        left, played = min(SURVEY_STEPS, self.settings.steps or SURVEY_STEPS), []
        while left > 0 and not (self.shown and self.shown.rewarded):
            played.append(self.player.random(left, state.rng))
            left -= len(played[-1]) - 1
        tried = np.vstack([self.player.rows[:0], *played])
        shown = self.shown.episodes(self.moves, tried) if self.shown else []
        paid = Survey.of(np.vstack(played or [x[:-2] for x in shown]), None)  # with no prizes
        survey = Survey.of(np.vstack([tried, *shown]), self.task.bounds)
        self.plant(state, survey._replace(rewards=paid.rewards))
        state.counts["surveyed"] = 1
        for episode in played:
            if episode[-1, ACTION] == FAILURE and self.is_goal(state, episode[-2, REWARD]):
                episode[-1, ACTION] = GOAL
            self._count(state, episode)
        for episode in (*played, *shown):
            self._store(state, episode)
        if self.shown:
            self._imitate(state, self.shown, shown)
        return played

    def _imitate(self, state: State, shown: Shown, episodes: list[Array]) -> None:
        for birth in shown.options(self.discovery(state), self.tree(state), episodes):
            self.register(state, birth)
        if not self.settings.published:
            self.keep(state, imitating(self.tree(state), self.rules(state), episodes))
        spans = state.arrays["episodes"][-len(episodes) :]
        self.rehearse(state, np.tile(spans, (self.rehearsals, 1)))

    def _practise(self, state: State) -> list[Array]:
        tree, rules, played = self.tree(state), self.rules(state), list[Array]()
        until = self.spent(state) + min(self.spent(state) // 100, 20_000)
        while not played or self.spent(state) < min(until, self.settings.steps or until):
            played.append(self._episode(state, tree, rules))
        self._widen(state, np.vstack(played)[:, STATE:])
        return played

    def _episode(self, state: State, tree: Tree, rules: Rules) -> Array:
        settings, done = self.settings, 0
        is_goal = partial(self.is_goal, state)
        for rows in self.player.learning(tree, rules, settings.exploration, is_goal, state.rng):
            if settings.replay:
                replay(tree, rules, desk_for(tree), self.player.rows, done, len(rows) - 1, 0)
                self._replay(state, tree, rules, (settings.replay - 1) * (len(rows) - done))
            done = len(rows) - 1
        self._store(state, rows)
        self._count(state, rows)
        if settings.published and settings.options:  # options learn off-policy
            self.rehearse(state, state.arrays["episodes"][-1:])
        return rows.copy()

    def _count(self, state: State, episode: Array) -> None:
        state.counts["steps"] += len(episode) - 1
        state.counts["episodes"] += 1
        state.counts["successes"] += int(episode[-1, ACTION] == GOAL)
        state.counts["failures"] += int(episode[-1, ACTION] == FAILURE)

    def _store(self, state: State, episode: Array) -> None:
        rows, first = state.rows, state.rows.appended
        rows.append(episode)
        spans = np.vstack([state.arrays["episodes"], [first, rows.appended - 1]])
        state.arrays["episodes"] = spans[spans[:, 0] >= rows.appended - len(rows)][-_EPISODES:]

    def _replay(self, state: State, tree: Tree, rules: Rules, steps: float) -> None:
        """Episodes are drawn alike, however long, so that short and good ones count for more."""
        spans, desk = state.arrays["episodes"], desk_for(tree)
        while steps > 0:
            first, last = spans[state.rng.integers(len(spans))].tolist()
            if last - first > _WINDOW:
                start = int(state.rng.integers(first - _WINDOW // 2, last - _WINDOW // 2))
                first, last = max(start, first), min(start + _WINDOW, last)
            replay(tree, rules, desk, state.rows.rows, first, last, 0)
            steps -= last - first

    def rehearse(self, state: State, spans: Array, only: int = 0) -> None:
        tree, rules = self.tree(state), self.rules(state)
        for first, last in spans.tolist():
            replay(tree, rules, desk_for(tree), state.rows.rows, first, last, only)

    def _widen(self, state: State, states: Array) -> None:
        if survey := Survey(**state.arrays["survey"]).widened(states):
            tree, known = self.tree(state), state.rows.sample(state.rng, (1000,))[:, STATE:]
            rows = entry_of(tree, 0).rows_at(known, tree.products)
            state.arrays["survey"] = survey._asdict()
            wider = self._top_level(survey).fitted(known, rows, tree.products, 0.01)
            self.keep(state, with_entry(tree, 0, wider))

    def _grow(self, state: State) -> None:
        settings, tree, discovery = self.settings, self.tree(state), self.discovery(state)
        spans, won = state.arrays["episodes"], self._won(state)
        won = won[-max(settings.gestation * 3 // 2 + 1, ENOUGH) :]
        successes, recent = (
            [state.rows.between(a, b + 1) for a, b in x] for x in (won, spans[-_RECENT:])
        )
        options = int(tree.allowed[1:].any(1).sum())
        if state.counts["on_trial"]:
            tree, settled = discovery.review(tree, recent)
            self.keep(state, tree)
            state.counts["on_trial"] = int(not settled)
        elif len(successes) < settings.gestation or options >= settings.options:
            return
        elif len(tree.target) - 1 - options < len(set(settings.subgoals)):
            if len(paths := [x[:, STATE:] for x in successes]) >= FEW:
                self._add_subgoal(state, subgoals.bottleneck(paths, discovery.survey.pace))
        elif birth := discovery.grow(tree, successes, recent):
            self.register(state, birth)
            state.counts["on_trial"] = int(settings.published)
            self.rehearse(state, np.tile(won, (self.rehearsals, 1)), len(tree.target))

    def policy(self, state: State) -> Policy:
        arrays = {name: x.copy() for name, x in state.arrays["tree"].items()}
        arrays["moves"] = self.moves
        form: dict[str, Any] = dict(zip(_FORM, self.form, strict=True))
        skill = Stage("skill", "options", form | {"exploration": self.settings.exploration}, arrays)
        action = Stage("action", "select", {}, {"columns": 1 + np.arange(self.moves.shape[1])})
        return Policy.on(self.task, (skill, action), self.settings.parameters)
