import numpy as np
import pytest
from probes import Corridor

from etude.bodies.archive import CELLS, FLOOR, PATIENCE


def starts(task, steps):
    """The cell and the wage with which each episode began."""
    found = []
    for _ in range(steps):
        step = task.step(np.zeros((task.copies, 1)))
        found += zip(step.observation[step.ended, 0], task.wage[step.ended], strict=True)
    return np.array(found).T


@pytest.fixture
def task():
    task = Corridor(32)
    task.use_archive(0.7, np.random.default_rng(0))
    task.reset(range(32))
    return task


def test_the_asked_share_of_episodes_begins_in_states_that_were_not_doomed(task):
    task.set_parameters({"pit": 30})
    cells, _ = starts(task, 600)
    assert np.mean(cells > 0) == pytest.approx(0.7, abs=0.05)
    assert set(cells) == set(range(30 - PATIENCE))


def test_a_revisited_episode_keeps_its_clock_but_takes_up_new_parameters(task):
    starts(task, 200)
    task.set_parameters({"wage": 5})
    cells, wages = starts(task, 200)
    assert cells.any() and set(wages) == {5}
    np.testing.assert_array_equal(task.age, task.cell)


def test_states_that_lead_to_failure_are_favoured(task):
    task.terminated = lambda: task.cell == 20
    for name, kept in task.archive.kept.items():
        kept[:2] = np.array([[10], [40]], task.state[name].dtype)
    task.archive.count[:2], task.progress = 1, lambda: np.full(32, np.nan)
    cells, _ = starts(task, 1500)
    late = cells[len(cells) // 2 :]
    assert (late == 10).sum() / (late == 40).sum() == pytest.approx((1 + FLOOR) / FLOOR, rel=0.3)


def test_the_last_state_kept_before_a_failure_gets_a_cell_of_its_own(task):
    task.set_parameters({"pit": 40})
    starts(task, 40)
    cells = task.archive.kept["cell"][CELLS, : task.archive.count[CELLS]]
    assert (
        len(cells) == 32 and cells.max() < 40 - PATIENCE and np.median(cells) > 40 - 2.5 * PATIENCE
    )
