"""A whole policy as an ONNX model: raw observation and memory in, action and memory out."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
from onnx import helper

from etude.core.errors import UsageError
from etude.core.files import VERSIONS
from etude.core.policy import Policy
from etude.core.spaces import Part
from etude.core.stages import memory_size, needs_task, observation_type, run_stages
from etude.interop.graphs import BATCH, IR_VERSION, OPSET, Graph
from etude.numerics.arrays import Array


def _interp(x: Array, knots: Array, values: Array) -> Array:
    """As a sum of ramps, which needs no search."""
    widths = np.maximum(np.diff(knots), 1e-12)
    return values[0] + jnp.clip((x[..., None] - knots[:-1]) / widths, 0, 1) @ np.diff(values)


_XP = SimpleNamespace(
    **{name: getattr(jnp, name) for name in dir(jnp) if not name.startswith("_")}
    | {"interp": _interp, "hypot": lambda x, y: jnp.sqrt(x * x + y * y)}
)


def _input_name(part: Part) -> str:
    return ".".join(map(str, ("observation", *part.path)))


def require_exportable(policy: Policy) -> None:
    if needs_task(policy.stages):
        raise UsageError(
            "This policy's controller acts at every physics step, so it has no one action to "
            'export. Train it with feedback "control".'
        )
    if any(stage.kind in ("options", "encode") for stage in policy.stages):
        raise UsageError(
            "A tree of options branches as it runs, and cannot be written as ONNX. Teach it to a "
            "network with `etude distill`, and export that."
        )


def as_onnx(policy: Policy, dtype: type = np.float32) -> bytes:
    """Return the model's file. `dtype` is that of the observations that it takes."""
    parts, size = policy.observations.parts, memory_size(policy.stages)
    shapes = {_input_name(x): x.shape for x in parts} | ({"memory": (size,)} if size else {})

    def act(*inputs: Array) -> list[Array]:
        columns = [x.encoded(jnp, values) for x, values in zip(parts, inputs, strict=False)]
        seen = jnp.concatenate(columns, -1)
        outputs, memory = run_stages(_XP, policy.stages, seen, inputs[-1] if size else seen[:, :0])
        action = outputs["action"].reshape(seen.shape[0], *policy.actions.shape)
        action = jnp.round(action) if policy.actions.whole else action
        return [action, memory.astype(np.float32)] if size else [action]

    kinds = dict.fromkeys(shapes, dtype) | {"memory": np.float32}
    blanks = (jax.ShapeDtypeStruct((BATCH, *x), kinds[name]) for name, x in shapes.items())
    graph = Graph(next(iter(shapes)))
    with jax.enable_x64(
        np.float64 in (dtype, observation_type(policy.stages), policy.actions.limits.dtype)
    ):
        action, *memory = graph.follow(jax.make_jaxpr(act)(*blanks), list(shapes))
    kind = np.int64 if policy.actions.whole else policy.actions.limits.dtype
    results = [_declared("action", policy.actions.shape, kind)]
    results += [_declared("next_memory", (size,), np.float32)] * bool(size)
    for result, value in zip(results, (graph.cast(action, kind), *memory), strict=True):
        graph.nodes.append(helper.make_node("Identity", [value], [result.name]))
    inputs = [_declared(name, shape, kinds[name]) for name, shape in shapes.items()]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, results, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="etude",
        producer_version=version("etude"),
    )
    about = {"observations": policy.observations.names, "actions": policy.actions.names}
    header = {"version": VERSIONS["onnx"], "task": policy.task, **about}
    helper.set_model_props(model, {"etude": json.dumps(header)})
    onnx.checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())


def _declared(name: str, shape: Sequence[int], kind: Any) -> Any:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
    return helper.make_tensor_value_info(name, element, ["batch", *shape])


class Runner:
    """Plays such a model with onnxruntime, on the flat observations that tasks give."""

    def __init__(self, model: bytes, policy: Policy) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.parts, self.memory = policy.observations.parts, policy.reset(1)

    def interface(self) -> dict[str, dict[str, list[Any]]]:
        ends = {"inputs": self.session.get_inputs(), "outputs": self.session.get_outputs()}
        return {side: {x.name: x.shape for x in named} for side, named in ends.items()}

    def episode(self, observations: Array) -> Array:
        """Its actions, step after step, as it carries its own memory."""
        memory, actions = self.memory, []
        blocks = np.split(observations, np.cumsum([x.width for x in self.parts])[:-1], 1)
        raw = {_input_name(x): x.decoded(rows) for x, rows in zip(self.parts, blocks, strict=True)}
        for t in range(len(observations)):
            given = {name: rows[t : t + 1].astype(observations.dtype) for name, rows in raw.items()}
            action, *left = self.session.run(
                None, given | ({"memory": memory} if memory.size else {})
            )
            memory = left[0] if left else memory
            actions.append(np.ravel(action))
        return np.array(actions)
