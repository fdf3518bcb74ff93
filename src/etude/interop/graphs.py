"""From a function that JAX has traced to an ONNX graph, for the operations that stages use."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal
from onnx import helper, numpy_helper

from etude.core.errors import UsageError

OPSET, IR_VERSION = 17, 8
BATCH = 100_003
"""Trace with a batch of this size, which no other axis has. The graph then takes any size."""
_PLAIN = {
    **{x: x.title() for x in ("add", "sub", "mul", "div", "max", "min", "neg", "abs", "sign")},
    **{x: x.title() for x in ("exp", "log", "tanh", "sqrt", "floor", "round")},
    **{x: x.title() for x in ("and", "or", "not")},
    **{"eq": "Equal", "lt": "Less", "gt": "Greater", "le": "LessOrEqual", "ge": "GreaterOrEqual"},
    **{"copy": "Identity", "copy_p": "Identity", "stop_gradient": "Identity"},
}


class Graph:
    """A value is a node's name, or an array if it is already known."""

    def __init__(self, first_input: str) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.batch = self.node("Shape", first_input, end=1)

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"v{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def _constant(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def follow(self, traced: Any, inputs: Sequence[Any]) -> list[Any]:
        """Add the nodes of a closed jaxpr, and give its outputs."""
        jaxpr = traced.jaxpr
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *inputs], strict=True))

        def value(x: Any) -> Any:
            found = x.val if isinstance(x, Literal) else known[x]
            return found if isinstance(found, str) else np.asarray(found, x.aval.dtype)

        for equation in jaxpr.eqns:
            found = self._apply(equation, [value(x) for x in equation.invars])
            outputs = found if equation.primitive.multiple_results else [found]
            known |= zip(equation.outvars, outputs, strict=True)
        return [value(x) for x in jaxpr.outvars]

    def _apply(self, equation: Any, inputs: list[Any]) -> Any:
        name, options = equation.primitive.name, equation.params
        if inner := options.get("jaxpr", options.get("call_jaxpr")):
            return self.follow(inner, inputs)
        sized = all(BATCH not in x.aval.shape for x in equation.outvars)
        if sized and not any(isinstance(x, str) for x in inputs):
            return equation.primitive.bind(*map(jax.numpy.asarray, inputs), **options)
        if name in ("sin", "cos"):
            return self.in_float32(name.title(), inputs[0], _result(equation).dtype)
        if name in _PLAIN:
            return self.node(_PLAIN[name], *inputs)
        if name not in _RULES:
            raise UsageError(
                f"etude cannot write {name!r} of JAX {jax.__version__} as ONNX. Upgrade etude."
            )
        return _RULES[name](self, equation, *inputs)

    def sizes(self, shape: Sequence[Any]) -> Any:
        parts = [self.batch if n == BATCH else np.array([n]) for n in shape]
        return self.node("Concat", *parts, axis=0) if parts else np.zeros(0, np.int64)

    def in_float32(self, operator: str, x: Any, dtype: Any) -> str:
        """Apply an operator that onnxruntime has only for float32 to `x`, which is of `dtype`."""
        if dtype == np.float32:
            return self.node(operator, x)
        return self.cast(self.node(operator, self.cast(x, np.float32)), dtype)

    def cast(self, x: Any, dtype: Any) -> str:
        return self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _result(equation: Any) -> Any:
    return equation.outvars[0].aval


def _like(equation: Any, number: float) -> Any:
    return np.array(number, equation.invars[-1].aval.dtype)


def _reshape(graph: Graph, equation: Any, x: Any, *_: Any) -> str:
    return graph.node("Reshape", x, graph.sizes(_result(equation).shape), allowzero=1)


def _broadcast(graph: Graph, equation: Any, x: Any) -> str:
    shape, own = _result(equation).shape, equation.invars[0].aval.shape
    kept = dict(zip(equation.params["broadcast_dimensions"], own, strict=True))
    spaced = graph.sizes([kept.get(axis, 1) for axis in range(len(shape))])
    return graph.node("Expand", graph.node("Reshape", x, spaced, allowzero=1), graph.sizes(shape))


def _slice(graph: Graph, equation: Any, x: Any) -> str:
    options = equation.params
    ends = graph.sizes(options["start_indices"]), graph.sizes(options["limit_indices"])
    steps = np.array(options["strides"] or [1] * len(options["start_indices"]))
    return graph.node("Slice", x, *ends, np.arange(len(steps)), steps)


def _dynamic_slice(graph: Graph, equation: Any, x: Any, *starts: Any) -> str:
    firsts = (graph.node("Reshape", graph.cast(i, np.int64), [1]) for i in starts)
    first = graph.node("Concat", *firsts, axis=0)
    return graph.node(
        "Slice", x, first, graph.node("Add", first, graph.sizes(_result(equation).shape))
    )


def _split(graph: Graph, equation: Any, x: Any) -> list[str]:
    ends, axis = np.cumsum([0, *equation.params["sizes"]]), [equation.params["axis"]]
    return [graph.node("Slice", x, [a], [b], axis) for a, b in pairwise(ends)]


def _stack(graph: Graph, equation: Any, *xs: Any) -> str:
    axis = equation.params["axis"]
    return graph.node("Concat", *(graph.node("Unsqueeze", x, [axis]) for x in xs), axis=axis)


def _unstack(graph: Graph, equation: Any, x: Any) -> list[str]:
    axis = equation.params["axis"]
    return [graph.node("Gather", x, np.array(i), axis=axis) for i in range(len(equation.outvars))]


def _gather(graph: Graph, equation: Any, x: Any, indices: Any) -> str:
    """Only along one axis, as by `take`."""
    (axis,) = equation.params["dimension_numbers"].start_index_map
    return graph.node("Gather", x, graph.node("Squeeze", indices, [-1]), axis=axis)


def _dot(graph: Graph, equation: Any, a: Any, b: Any) -> str:
    summed, batched = equation.params["dimension_numbers"]
    ranks = [len(x.aval.shape) for x in equation.invars]
    if not batched[0] and ranks[1] <= 2 and (*summed[0], *summed[1]) == (ranks[0] - 1, 0):
        return graph.node("MatMul", a, b)
    left, right = list("abcdefg"[: ranks[0]]), list("hijklmn"[: ranks[1]])
    for i, j in (*zip(*summed, strict=True), *zip(*batched, strict=True)):
        right[j] = left[i]
    result = [left[i] for i in batched[0]] + [
        x for x in left + right if (x in left) != (x in right)
    ]
    return graph.node(
        "Einsum", a, b, equation="{},{}->{}".format(*map("".join, (left, right, result)))
    )


def _select(graph: Graph, equation: Any, which: Any, otherwise: Any, then: Any) -> str:
    return graph.node("Where", which, then, otherwise)


def _atan2(graph: Graph, equation: Any, y: Any, x: Any) -> str:
    """From the arctangent of the smaller over the larger, so that nothing is divided by zero."""
    node, zero = graph.node, _like(equation, 0)
    up, across = node("Abs", y), node("Abs", x)
    larger = node("Max", up, across, _like(equation, 1e-30))
    angle = graph.in_float32("Atan", node("Div", node("Min", up, across), larger), zero.dtype)
    for beyond, whole in (
        (node("Greater", up, across), np.pi / 2),
        (node("Less", x, zero), np.pi),
        (node("Less", y, zero), 0),
    ):
        angle = node("Where", beyond, node("Sub", _like(equation, whole), angle), angle)
    return angle


def _arg_max(graph: Graph, equation: Any, x: Any) -> str:
    found = graph.node("ArgMax", x, axis=equation.params["axes"][0], keepdims=0)
    return graph.cast(found, _result(equation).dtype)


_RULES: dict[str, Callable[..., Any]] = {
    "reshape": _reshape,
    "squeeze": _reshape,
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "dynamic_slice": _dynamic_slice,
    "split": _split,
    "stack": _stack,
    "unstack": _unstack,
    "gather": _gather,
    "dot_general": _dot,
    "select_n": _select,
    "atan2": _atan2,
    "argmax": _arg_max,
    "concatenate": lambda g, e, *xs: g.node("Concat", *xs, axis=e.params["dimension"]),
    "transpose": lambda g, e, x: g.node("Transpose", x, perm=e.params["permutation"]),
    "convert_element_type": lambda g, e, x: g.cast(x, _result(e).dtype),
    "reduce_sum": lambda g, e, x: g.node("ReduceSum", x, np.array(e.params["axes"]), keepdims=0),
    "integer_pow": lambda g, e, x: g.node("Pow", x, _like(e, e.params["y"])),
    "square": lambda g, e, x: g.node("Mul", x, x),
    "expm1": lambda g, e, x: g.node("Sub", g.node("Exp", x), _like(e, 1)),
    "rem": lambda g, e, x, y: g.node("Mod", x, y, fmod=1),
    "ne": lambda g, e, x, y: g.node("Not", g.node("Equal", x, y)),
}
