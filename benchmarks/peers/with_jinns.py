"""jinns in float64, with its natural gradient or with SSBroyden."""

import itertools

import jax

jax.config.update("jax_enable_x64", True)

import equinox as eqx  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import jinns  # noqa: E402
import numpy as np  # noqa: E402
import optax  # noqa: E402
from jax.experimental import io_callback  # noqa: E402
from jinns.validation import AbstractValidationModule  # noqa: E402

from benchmarks.peers.tasks import GUESS, TASKS  # noqa: E402
from benchmarks.peers.trace import Trace  # noqa: E402

TRACE = Trace()
TASK = TASKS[TRACE.problem]
AXES, IS_INVERSE = list(TASK.ranges), "a" in TRACE.answer
IS_ODE = len(AXES) == 1


class Equation(jinns.loss.ODE if IS_ODE else jinns.loss.PDEStatio):
    def equation(self, point, u, params):
        def derivative(field, along=""):
            def function(at):
                return u(at, params)[TASK.fields.index(field)]

            for axis in along:
                function = _along(function, jnp.eye(len(AXES))[AXES.index(axis)])
            return function(point)

        point = jnp.atleast_1d(point)
        return jnp.array(TASK.residuals(jnp, derivative, params.eq_params.a, *point))


def _along(function, direction):
    return lambda at: jax.jvp(function, (at,), (direction,))[1]


class Boundary(jinns.loss.Dirichlet):
    @jinns.loss.equation_on_all_facets_equal
    def equation_f(self, inputs, params, gridify=False):
        return jnp.array(TASK.boundary(jnp, *inputs))


class Watch(AbstractValidationModule):
    score: object = eqx.field(static=True)
    call_every: int = eqx.field(static=True, kw_only=True)

    def __call__(self, params):
        return self, io_callback(self.score, jnp.array(True), params), jnp.array(0.0), False


def build(key):
    keys, (low, high) = jax.random.split(key, 3), zip(*TASK.ranges.values(), strict=True)
    widths = [len(TASK.inputs(np, *low)), *([16] * 2 if IS_ODE else [20] * 3), len(TASK.fields)]
    activation = jnp.sin if TRACE.problem == "helmholtz" else jnp.tanh
    layers = [own for pair in itertools.pairwise(widths) for own in ((eqx.nn.Linear, *pair), (activation,))]
    u, weights = jinns.nn.PINN_MLP.create(
        key=keys[0],
        eqx_list=tuple(layers[:-1]),
        eq_type="ODE" if IS_ODE else "PDEStatio",
        input_transform=lambda at, _: jnp.array(TASK.inputs(jnp, *jnp.atleast_1d(at))),
        output_transform=lambda at, network, _: TASK.output(jnp, network, *jnp.atleast_1d(at)),
    )
    params = jinns.parameters.Params(nn_params=weights, eq_params={"a": jnp.array(GUESS)})
    if IS_ODE:
        data = jinns.data.DataGeneratorODE(key=keys[1], nt=200, tmin=low[0], tmax=high[0], method="grid")
        shares = jinns.loss.LossWeightsODE(dyn_loss=1.0)
        return u, params, data, jinns.loss.LossODE(u=u, dynamic_loss=Equation(), loss_weights=shares, params=params)
    adaptive = jinns.data.RARParameters(
        update_every=10 if TRACE.method == "natural gradient" else 100, novelty_proportion=0.1, method="D", k=1.0, c=1.0
    )
    data = jinns.data.CubicMeshPDEStatio(
        key=keys[1],
        n=2048 if TASK.has_front else 1024,
        nb=256 if TASK.boundary else None,
        dim=2,
        min_pts=low,
        max_pts=high,
        method="uniform" if TASK.has_front else "sobol",
        rar_parameters=adaptive if TASK.has_front else None,
    )
    loss = jinns.loss.LossPDEStatio(
        u=u,
        dynamic_loss=Equation(),
        boundary_condition=Boundary() if TASK.boundary else None,
        loss_weights=jinns.loss.LossWeightsPDEStatio(
            dyn_loss=1.0, boundary_loss=1.0 if TASK.boundary else None, observations=1.0 if IS_INVERSE else None
        ),
        derivative_keys=jinns.parameters.DerivativeKeysPDEStatio.from_str(
            params, "both" if IS_INVERSE else "nn_params"
        ),
    )
    return u, params, data, loss


def callback_value_fn(params, batch, loss):
    return loss.evaluate(params, batch)[0]


def callback_grad_fn(params, batch, loss):
    return jax.grad(callback_value_fn)(params, batch, loss)


def optimizer():
    if TRACE.method == "natural gradient":
        search = optax.scale_by_backtracking_linesearch(max_backtracking_steps=15)
        unknowns = {"a": optax.adam(1e-2)} if IS_INVERSE else None
        return {"optimizer": jinns.optimizers.vanilla_ngd(linesearch=search, eq_params_tx=unknowns)}
    names = {"value": "train_loss_value", "grad_pt": "grads", "batch": "batch", "loss": "loss"}
    extra = {key: jinns.solver.GetJinnsVariableName(name) for key, name in names.items()}
    return {
        "optimizer": jinns.optimizers.scale_by_SSBroyden_family(),
        "extra_optax_args_and_kwargs": extra | {"value_fn": callback_value_fn, "grad_fn": callback_grad_fn},
    }


def main():
    key, at = jax.random.PRNGKey(TRACE.seed), np.column_stack([TRACE.answer[axis] for axis in AXES])
    u, params, data, loss = build(key)
    network, options, due = jax.jit(jax.vmap(u, (0, None))), optimizer(), 0.0
    if IS_INVERSE:
        measured = np.load(f"{TRACE.folder}/measured.npz")
        places = jnp.column_stack([measured[axis] for axis in AXES])
        options["obs_data"] = jinns.data.DataGeneratorObservations(
            key=key, observed_pinn_in=places, observed_values=jnp.array(measured["u"][:, None])
        )

    def predict(latest):
        found = dict(zip(TASK.fields, np.asarray(network(at, latest)).T, strict=True))
        return found | ({"a": float(latest.eq_params.a)} if IS_INVERSE else {})

    def score(latest):
        nonlocal due
        if TRACE.elapsed > due:
            TRACE.report(lambda: predict(latest))
            due = TRACE.elapsed + 0.25
        return np.array(TRACE.is_over)

    watch = Watch(score, call_every=1 if TRACE.method == "natural gradient" else 25)
    jinns.solve(
        n_iter=50_000, init_params=params, data=data, loss=loss, validation=watch, verbose=False, key=key, **options
    )


if __name__ == "__main__":
    main()
