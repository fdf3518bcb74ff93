import numpy as np
from probes import Corridor

from etude.core.shaping import shape, shaped_reward


def test_a_shaped_reward_is_the_weighted_sum_of_its_terms():
    task, action = Corridor(2), np.array([[3.0], [0.0]])
    task.set_parameters({"wage": 7, "pit": 2})
    shape(task, {"reward": 1, "alive": 100, "effort": -4, "cell": 10})
    task.reset([0, 1])
    steps = [shaped_reward(task, action, task.step(action)).tolist() for _ in range(2)]
    assert steps == [[7 + 100 - 1 + 10, 7 + 100 - 4 + 10], [7 - 1 + 20, 7 - 4 + 20]]
