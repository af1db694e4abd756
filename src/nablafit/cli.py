"""The `nablafit` command. Each command imports only what it needs."""

import sys
import time
import warnings
from pathlib import Path
from typing import Annotated

import typer

import nablafit
from nablafit import examples

_SECONDS_TO_SAVE = 0.3
_SECONDS_TO_PLOT = 1.5

app = typer.Typer(
    help="Solve differential equations with physics-informed neural networks.\n\n"
    "To start: `nablafit example oscillator`, then `nablafit solve oscillator.toml`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ProblemFile = Annotated[Path, typer.Argument(metavar="PROBLEM", help="A TOML problem file.")]


@app.command()
def check(file: ProblemFile) -> None:
    """Validate a problem and print it as understood."""
    print(nablafit.Problem.load(file))
    print("suits: nablafit solve")


@app.command()
def solve(
    file: ProblemFile,
    out: Annotated[Path | None, typer.Option(help="The run folder. By default it is named after the problem.")] = None,
    tolerance: Annotated[float | None, typer.Option(help="The relative error to reach. Default: 1e-4.")] = None,
    time_limit: Annotated[float | None, typer.Option(help="Seconds for the whole command. Default: 300.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed of the random numbers. Default: 0.")] = None,
    baseline: Annotated[bool, typer.Option("--baseline", help="Also train the network without the equations.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print nothing unless the run fails to converge.")] = False,
    no_report: Annotated[bool, typer.Option("--no-report", help="Leave out the plot.")] = False,
) -> None:
    """Train a network that solves a problem. The exit status is 0 if it converged, and 1 if not."""
    started = time.monotonic()
    from nablafit.results.folder import check_writable

    problem, out = nablafit.Problem.load(file), out or Path(file.stem)
    limit = problem.training(tolerance=tolerance, time_limit=time_limit, seed=seed).time_limit
    check_writable(out, report=not no_report)
    run = nablafit.solve
    left = limit - (time.monotonic() - started) - _SECONDS_TO_SAVE - _SECONDS_TO_PLOT * (not no_report)
    with warnings.catch_warnings(action="ignore", category=nablafit.ConvergenceWarning):
        result = run(
            problem, tolerance=tolerance, time_limit=max(left, 1e-3), seed=seed, baseline=baseline, quiet=quiet
        )
    result.save(out, report=not no_report)
    if not quiet or result.status != "converged":
        print(f"{result}\nSaved in {out}" + ("" if no_report else f"; see {out / 'plot.png'}"))
    raise typer.Exit(result.status != "converged")


@app.command()
def predict(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    file: Annotated[Path, typer.Argument(help="A CSV or TSV file with a column for each axis.")],
    of: Annotated[
        list[str] | None, typer.Option(help="An expression to print in place of the fields. Repeatable.")
    ] = None,
) -> None:
    """Print a run's fields at the points in a file, as CSV."""
    from nablafit.data.tables import read_columns, write_columns

    result = nablafit.load(run)
    points = read_columns(file, result.axes_needed(of) or result.problem.domain.axes)
    if result.status != "converged":
        warnings.warn(f"this run is {result.status}", nablafit.ConvergenceWarning, stacklevel=1)
    write_columns(sys.stdout, result.predict(points, of))


@app.command()
def example(name: Annotated[str | None, typer.Argument(help="The example to copy.")] = None) -> None:
    """List the bundled examples, or copy one into the current folder."""
    if name is None:
        for known, title in examples.titles().items():
            print(f"{known:<18}{title}")
    else:
        path = examples.copy(name, Path())
        print(f"Wrote {path}. Next: nablafit solve {path}")


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app(prog_name="nablafit")
    except nablafit.ProblemError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
