"""The `nablafit` command. Each command imports only what it needs."""

import contextlib
import gc
import io
import json
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import nablafit
from nablafit import examples
from nablafit.errors import located

app = typer.Typer(
    help="Solve, fit and discover differential equations with physics-informed neural networks.\n\n"
    "To start: `nablafit example oscillator`, then `nablafit solve oscillator.toml`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ProblemFile = Annotated[Path, typer.Argument(metavar="PROBLEM", help="A TOML problem file.")]
Out = Annotated[Path | None, typer.Option(help="The run folder. By default it is named after the problem.")]
Tolerance = Annotated[float | None, typer.Option(help="The relative error to reach. Default: 1e-4.")]
TimeLimit = Annotated[float | None, typer.Option(help="Seconds for the whole command. Default: 300.")]
Seed = Annotated[int | None, typer.Option(help="The seed of the random numbers. Default: 0.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Print nothing unless the run fails to converge.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint or the run in the run folder.")]
NoReport = Annotated[bool, typer.Option("--no-report", help="Leave out report.html and plot.png.")]


@app.command()
def check(
    file: ProblemFile,
    plot: Annotated[Path | None, typer.Option(help="Draw the domain and its conditions in this image file.")] = None,
) -> None:
    """Validate a problem and print it as understood."""
    problem = nablafit.Problem.load(file)
    with located(str(file)):
        suits = _verbs(problem)
    print(problem, *(f"suits: nablafit {verb}" for verb in suits), sep="\n")
    if plot:
        from nablafit.report.outline import draw_outline

        with located(str(plot)):
            draw_outline(problem, plot)


def _verbs(problem: "nablafit.Problem") -> list[str]:
    """The commands that take a problem, with remarks. If none does, the likeliest one's refusal is raised."""
    from nablafit.problem.doubts import doubts
    from nablafit.problem.driven import task_of
    from nablafit.problem.library import library_of
    from nablafit.problem.posed import pose

    def remarks(verb: str) -> str:
        if verb == "solve":
            return "".join(f"\nwarning: {doubt.message}" for doubt in doubts(pose(problem)))
        if verb == "discover":
            return f" ({len(library_of(problem).terms)} terms on offer)"
        task = task_of(problem)
        return f" (cell {task.cell}, dt {task.dt:.8g}, state {', '.join(task.dynamics.state_names)})"

    verbs, refusals = [], []
    for verb in ["discover"] if problem.spec.discover else ["solve"] * bool(problem.spec.domain) + ["learn"]:
        try:
            verbs.append(verb + remarks(verb))
        except nablafit.ProblemError as error:
            refusals.append(error)
    if not verbs:
        raise refusals[0]
    return verbs


@app.command()
def solve(
    file: ProblemFile,
    out: Out = None,
    tolerance: Tolerance = None,
    time_limit: TimeLimit = None,
    seed: Seed = None,
    baseline: Annotated[bool, typer.Option("--baseline", help="Also train the network without the equations.")] = False,
    resume: Resume = False,
    quiet: Quiet = False,
    no_report: NoReport = False,
    cluster: Annotated[
        str | None, typer.Option(help="Share the work with other processes: slurm, or HOST:PORT/RANK/COUNT.")
    ] = None,
) -> None:
    """Train a network that solves a problem. The exit status is 0 if it converged, and 1 if not."""
    from nablafit.training.cluster import joined

    options = {"tolerance": tolerance, "seed": seed, "baseline": baseline, "quiet": quiet}
    with joined(cluster) if cluster else contextlib.nullcontext():
        _train("solve", file, out, time_limit, not no_report, resume, **options)


@app.command()
def learn(
    file: ProblemFile,
    out: Out = None,
    tolerance: Tolerance = None,
    time_limit: TimeLimit = None,
    seed: Seed = None,
    resume: Resume = False,
    quiet: Quiet = False,
    no_report: NoReport = False,
) -> None:
    """Train a recurrent model of a driven system. The exit status is 0 if it converged, and 1 if not."""
    _train("learn", file, out, time_limit, not no_report, resume, tolerance=tolerance, seed=seed, quiet=quiet)


@app.command()
def discover(
    file: ProblemFile,
    out: Out = None,
    tolerance: Tolerance = None,
    time_limit: TimeLimit = None,
    seed: Seed = None,
    quiet: Quiet = False,
    no_report: NoReport = False,
) -> None:
    """Find the equations that measurements obey. The exit status is 0 if the same terms keep coming out, else 1."""
    _train("discover", file, out, time_limit, not no_report, False, tolerance=tolerance, seed=seed, quiet=quiet)


def _train(*arguments: Any, **options: Any) -> None:
    from nablafit.running import train

    raise typer.Exit(not train(*arguments, **options))


@app.command()
def predict(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    file: Annotated[Path, typer.Argument(help="A table with a column for each axis, or for `learn` each input.")],
    of: Annotated[
        list[str] | None, typer.Option(help="An expression to print in place of the fields. Repeatable.")
    ] = None,
    state: Annotated[str | None, typer.Option(help='The starting state of a `learn` run, as in "x=1,x\'=0".')] = None,
    stderr: Annotated[
        bool, typer.Option("--stderr", help="For a fit to data, add each column's standard error.")
    ] = False,
) -> None:
    """Print a run's fields for each row of a file, as CSV."""
    from nablafit.data.files import read_columns
    from nablafit.data.tables import write_columns

    result = nablafit.load(run)
    if result.verb == "learn":
        if stderr:
            raise nablafit.ProblemError("--stderr: a `learn` run has no bands. Leave the option out.")
        columns = read_columns(file, result.machine.dynamics.inputs, ("t", "dt", *result.machine.outputs))
        start = None if state is None else _read_values("--state", state)
        with located(str(file)):
            found = result.predict(columns, of, start)
    elif state is None:
        columns = read_columns(file, (), result.columns())
        with located(str(file)):
            found = result.predict(columns, of)
            found |= {f"{name} stderr": own for name, own in result.stderr(columns, of).items()} if stderr else {}
    else:
        raise nablafit.ProblemError("--state: a `solve` run starts from its own conditions. Leave the option out.")
    _warn_unless_converged(result)
    write_columns(sys.stdout, found)


@app.command()
def export(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    file: Annotated[Path, typer.Argument(help="A .onnx, .csv or .vtu file to write.")],
    at: Annotated[str | None, typer.Option(help='Axes to fix, as in "t=0.5". At most three may stay free.')] = None,
) -> None:
    """Write a model as ONNX, or a solution's fields on a grid."""
    result = nablafit.load(run)
    difference = result.export(file, None if at is None else _read_values("--at", at))
    if difference is not None:
        print(f"Wrote {file}. ONNX Runtime's answer differs from `predict` by {difference:.1e}, relative.")
    _warn_unless_converged(result)


def _warn_unless_converged(result: "nablafit.Result") -> None:
    if result.status != "converged":
        warnings.warn(f"this run is {result.status}", nablafit.ConvergenceWarning, stacklevel=1)


def _read_values(option: str, text: str) -> dict[str, float]:
    try:
        return {name.strip(): float(value) for name, value in (part.split("=") for part in text.split(","))}
    except ValueError:
        raise nablafit.ProblemError(f'{option}: `{text}` cannot be read. Write it as "x=1,v=0.5".') from None


@app.command()
def example(name: Annotated[str | None, typer.Argument(help="The example to copy.")] = None) -> None:
    """List the bundled examples, or copy one into the current folder."""
    if name is None:
        for known, title in examples.titles().items():
            print(f"{known:<20}{title}")
    else:
        path = examples.copy(name, Path())
        print(f"Wrote {path}. Next: nablafit {_verbs(nablafit.Problem.load(path))[0].split()[0]} {path}")


@app.command()
def schema() -> None:
    """Print the JSON Schema of problem files, for an editor."""
    from nablafit.problem.editors import json_schema

    print(json.dumps(json_schema(), indent=2))


def main() -> None:
    # The libraries make many objects and free few, so collecting them as often as usual only slows the start.
    gc.set_threshold(100_000)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="nablafit")
    except nablafit.ProblemError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()
