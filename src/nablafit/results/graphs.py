"""A JAX function of one sample as an ONNX graph over a batch of them, in double precision.

The function is traced. What does not depend on its arguments is worked out at once, and every other value becomes a
tensor with the batch as its first axis.
"""

import itertools
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax.extend.core import Literal
from onnx import TensorProto, helper, numpy_helper

from nablafit.errors import ProblemError

_OPSET = 18
_PLAIN = {name.lower(): name for name in ("Add", "Sub", "Mul", "Div", "Neg", "Abs", "Sign", "Max", "Min", "Pow")}
_PLAIN |= {name.lower(): name for name in ("Exp", "Log", "Sqrt", "Sin", "Tanh", "Round", "And", "Or", "Not")}
_PLAIN |= {"lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual", "eq": "Equal"}
_PLAIN |= {"add_any": "Add", "copy": "Identity", "stop_gradient": "Identity"}
_SINGLE = {name.lower(): name for name in ("Erf", "Atan", "Asin", "Acos")}
"""ONNX Runtime has these in single precision only."""
_CALLS = "jit", "pjit", "closed_call", "custom_jvp_call"


def _atan2(y: Any, x: Any) -> Any:
    rough = jnp.arctan(y / jnp.where(x == 0, 1e-300, x)) + jnp.where(x < 0, jnp.where(y < 0, -np.pi, np.pi), 0)
    cosine, sine = jnp.cos(rough), jnp.sin(rough)
    return rough + (y * cosine - x * sine) / (x * cosine + y * sine + 1e-300)


_REWRITTEN: dict[str, Callable[..., Any]] = {
    "atan2": _atan2,
    "cos": lambda x: jnp.sin(x + np.pi / 2),
    "tan": lambda x: jnp.sin(x) / jnp.cos(x),
    "cosh": lambda x: (jnp.exp(x) + jnp.exp(-x)) / 2,
    "sinh": lambda x: jnp.tanh(x) * jnp.cosh(x),
    "logistic": lambda x: (1 + jnp.tanh(x / 2)) / 2,
    "floor": lambda x: jnp.round(x) - (jnp.round(x) > x),
    "square": lambda x: x * x,
    "ne": lambda a, b: ~(a == b),
}


class _Builder:
    """A value is a tensor's name, or a NumPy array if it is constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = (f"value {number}" for number in itertools.count())

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [own if isinstance(own, str) else next(self._names) for own in inputs]
        pairs = zip(inputs, names, strict=True)
        self.constants += [numpy_helper.from_array(np.asarray(own), name) for own, name in pairs if own is not name]
        self.nodes.append(helper.make_node(operator, names, [output := next(self._names)], **attributes))
        return output

    def batched(self, value: Any, like: str) -> str:
        """A constant repeated for each sample."""
        if isinstance(value, str):
            return value
        shape = self.node("Concat", self.node("Shape", like, end=1), np.array(value.shape, np.int64), axis=0)
        return self.node("Expand", value[None], shape)

    def call(self, closed: Any, arguments: Sequence[Any]) -> list[Any]:
        jaxpr = closed.jaxpr
        known = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*map(np.asarray, closed.consts), *arguments), strict=True))

        def read(variable: Any) -> Any:
            dtype = variable.aval.dtype
            return np.asarray(variable.val, dtype) if isinstance(variable, Literal) else known[variable]

        for step in jaxpr.eqns:
            found = self._step(step, [*map(read, step.invars)])
            for variable, value in zip(step.outvars, found if isinstance(found, list) else [found], strict=True):
                known[variable] = value if variable.aval.size else np.zeros(variable.aval.shape, variable.aval.dtype)
        return [*map(read, jaxpr.outvars)]

    def _step(self, step: Any, inputs: list[Any]) -> Any:
        name, options, avals = step.primitive.name, step.params, [own.aval for own in step.invars]
        if name in _CALLS:
            return self.call(options.get("jaxpr") or options["call_jaxpr"], inputs)
        if not any(isinstance(own, str) for own in inputs):
            return jax.tree.map(np.asarray, step.primitive.bind(*inputs, **options))
        if not any(own.aval.size for own in step.outvars):
            return [None] * len(step.outvars)
        if name in _REWRITTEN:
            return self.call(
                jax.make_jaxpr(_REWRITTEN[name])(*(jnp.zeros(own.shape, own.dtype) for own in avals)), inputs
            )
        shape = step.outvars[0].aval.shape
        if name in _PLAIN or name == "select_n":
            pairs = zip(inputs, avals, strict=True)
            inputs = [self._reshaped(own, (1,) * len(shape)) if aval.ndim < len(shape) else own for own, aval in pairs]
            return self.node(_PLAIN[name], *inputs) if name in _PLAIN else self.node("Where", inputs[0], *inputs[:0:-1])
        if name in _SINGLE:
            single = self.node(_SINGLE[name], self.node("Cast", *inputs, to=TensorProto.FLOAT))
            return self.node("Cast", single, to=TensorProto.DOUBLE)
        return self._rearranged(name, options, inputs, avals, shape)

    def _reshaped(self, value: Any, shape: Sequence[int]) -> Any:
        return self.node("Reshape", value, [0, *shape]) if isinstance(value, str) else value.reshape(shape)

    def _rearranged(self, name: str, options: Any, inputs: list[Any], avals: list[Any], shape: tuple[int, ...]) -> Any:
        first, own_axes = inputs[0], [*range(1, 1 + avals[0].ndim)]
        tensor = next(own for own in inputs if isinstance(own, str))
        match name:
            case "convert_element_type":
                return self.node("Cast", first, to=helper.np_dtype_to_tensor_dtype(np.dtype(options["new_dtype"])))
            case "integer_pow":
                return self.node("Pow", first, float(options["y"]))
            case "reshape" | "squeeze":
                return self._reshaped(first, shape)
            case "broadcast_in_dim":
                sizes = dict(zip(options["broadcast_dimensions"], avals[0].shape, strict=True))
                return self.node(
                    "Expand", self._reshaped(first, [sizes.get(n, 1) for n in range(len(shape))]), [1, *shape]
                )
            case "rev":
                axes = [1 + own for own in options["dimensions"]]
                return self.node("Slice", first, [-1] * len(axes), [-(2**62)] * len(axes), axes, [-1] * len(axes))
            case "tile":
                return self.node("Tile", first, [1, *options["reps"]])
            case "transpose":
                return self.node("Transpose", first, perm=[0, *(1 + own for own in options["permutation"])])
            case "slice":
                steps = options["strides"] or [1] * len(shape)
                return self.node("Slice", first, options["start_indices"], options["limit_indices"], own_axes, steps)
            case "split" | "unstack":
                axis = options["axis"]
                ends = np.cumsum([0, *options.get("sizes", [1] * avals[0].shape[axis])])
                parts = [self.node("Slice", first, [a], [b], [1 + axis]) for a, b in itertools.pairwise(ends)]
                return parts if name == "split" else [self._reshaped(own, shape) for own in parts]
            case "concatenate" | "stack":
                axis = options.get("dimension", options.get("axis"))
                parts = [self.batched(own, tensor) for own, aval in zip(inputs, avals, strict=True) if aval.size]
                parts = [self.node("Unsqueeze", own, [1 + axis]) for own in parts] if name == "stack" else parts
                return self.node("Concat", *parts, axis=1 + axis)
            case "reduce_sum" if options["axes"]:
                return self.node("ReduceSum", first, [1 + own for own in options["axes"]], keepdims=0)
            case "dynamic_slice" if not isinstance(first, str) and shape == (1, *first.shape[1:]):
                return self.node("Gather", first[:, None], inputs[1])
            case "dot_general":
                return self.node("Einsum", *inputs, equation=_subscripts(options["dimension_numbers"], inputs, avals))
        if name == "bitcast_convert_type":
            raise ProblemError(
                "ONNX cannot tell regions with shapes apart. Export a grid, or use `function` in Python."
            )
        raise ProblemError(f"the model uses `{name}`, which is not translated to ONNX. Use `function` in Python.")


def _subscripts(numbers: Any, inputs: Sequence[Any], avals: Sequence[Any]) -> str:
    letters = iter(string.ascii_lowercase[1:])
    left, right = ([next(letters) for _ in own.shape] for own in avals)
    for mine, theirs in (pair for group in numbers for pair in zip(*group, strict=True)):
        right[theirs] = left[mine]
    kept = [*(left[own] for own in numbers[1][0]), *(own for own in left + right if (own in left) != (own in right))]
    sides = ("a" * isinstance(own, str) + "".join(side) for own, side in zip(inputs, (left, right), strict=True))
    return f"{','.join(sides)}->a{''.join(kept)}"


@jax.enable_x64(True)
def graph(function: Callable[..., Mapping[str, Any]], shapes: Mapping[str, tuple[int, ...]], title: str) -> bytes:
    """`function` takes the arrays that `shapes` names, in that order, and returns arrays by name."""
    # Without compiling, loops are unrolled as they are traced.
    with jax.disable_jit():
        closed, outputs = jax.make_jaxpr(function, return_shape=True)(*map(jnp.zeros, shapes.values()))
    builder, names = _Builder(), sorted(outputs)
    for name, value in zip(names, builder.call(closed, list(shapes)), strict=True):
        builder.nodes.append(helper.make_node("Identity", [builder.batched(value, next(iter(shapes)))], [name]))
    inputs, results = (
        [helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["batch", *shape]) for name, shape in own.items()]
        for own in (shapes, {name: outputs[name].shape for name in names})
    )
    body = helper.make_graph(
        builder.nodes, "nablafit", inputs, results, initializer=builder.constants, doc_string=title
    )
    model = helper.make_model_gen_version(
        body, opset_imports=[helper.make_opsetid("", _OPSET)], producer_name="nablafit"
    )
    onnx.checker.check_model(model)
    return model.SerializeToString()
