"""Each kind of collocation on Burgers' equation, to 1e-5 within 40 seconds."""

import tempfile
from pathlib import Path
from typing import get_args

from benchmarks import answers
from benchmarks.harness import EXAMPLES, SEEDS, measure, print_header, print_row
from nablafit.problem.schema import Sampling


def main():
    truth, text = answers.burgers(), (EXAMPLES / "burgers.toml").read_text(encoding="utf-8")
    print_header("`sampling`")
    with tempfile.TemporaryDirectory() as folder:
        problem = Path(folder, "burgers.toml")
        for kind in get_args(Sampling):
            settings = f'[training]\nsampling = "{kind}"\ntolerance = 1e-5\ntime_limit = 40\n'
            problem.write_text(text + settings, encoding="utf-8")
            print_row(f"`{kind}`", [measure(problem, truth, "--seed", seed) for seed in SEEDS])


if __name__ == "__main__":
    main()
