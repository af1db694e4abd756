"""The manual's snippets and links, the bundled examples, and installing."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import warnings
from pathlib import Path

import pytest

import nablafit
from nablafit import Problem, examples
from nablafit.problem.validation import validate

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in sorted([*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")])}


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.S)


def pages_with(language, slow=()):
    return [pytest.param(own, marks=[pytest.mark.slow] * (own in slow)) for own in PAGES if snippets(own, language)]


@pytest.mark.parametrize("page", pages_with("toml"))
def test_problems_are_valid(page, tmp_path):
    for snippet in snippets(page, "toml"):
        (tmp_path / "snippet.toml").write_text(snippet, encoding="utf-8")
        if "fields = " in snippet:
            assert Problem.load(tmp_path / "snippet.toml").terms
        else:
            # A fragment names files that are not there, so only its keys are checked.
            assert validate({"fields": ["x(t)"], **tomllib.loads(snippet)})


@pytest.mark.parametrize("page", pages_with("python", slow=["python", "driven-systems"]))
def test_programs_run(page, tmp_path):
    line = [sys.executable, "-W", "error::UserWarning", "-c", "".join(snippets(page, "python"))]
    subprocess.run(line, cwd=tmp_path, env=os.environ | {"MPLBACKEND": "agg"}, check=True)


@pytest.mark.parametrize("page", pages_with("sh", slow=set(PAGES) - {"README"}))
def test_commands_run(page, tmp_path):
    for name in re.findall(r"Save this as `(.*?)`", PAGES[page].read_text("utf-8")):
        (tmp_path / name).write_text(snippets(page, "toml")[0], encoding="utf-8")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for line in "".join(snippets(page, "sh")).splitlines():
        done = subprocess.run(line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == ("exits with 1" in line, False), (line, done)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r'(?:\]\(|src=")([\w./-]*)(?:#([\w-]+))?[)"]', PAGES[page].read_text("utf-8")):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings], target


@pytest.mark.slow
@pytest.mark.parametrize("name", examples.titles())
def test_examples_converge(name, tmp_path):
    problem = Problem.load(examples.copy(name, tmp_path))
    verb = nablafit.discover if problem.spec.discover else nablafit.solve if problem.spec.domain else nablafit.learn
    with warnings.catch_warnings(action="ignore", category=nablafit.ConvergenceWarning):
        result = verb(problem, quiet=True)
    assert result.status == ("unconverged" if name == "oscillator-adam" else "converged")
    assert result.estimated_error < 0.1
    assert (result.reference_error or 0) < 10 * max(result.estimated_error, 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_a_clean_install_solves_the_first_example(version, source, tmp_path):
    python = shutil.which(f"python{version}")
    if not python or subprocess.run([python, "-m", "venv", tmp_path / "env"], capture_output=True).returncode:
        pytest.skip(f"needs Python {version}")

    def run(program, *arguments):
        subprocess.run([tmp_path / "env" / "bin" / program, *arguments], cwd=tmp_path, check=True)

    if source == "wheel":
        run("pip", "wheel", "--quiet", "--no-deps", ROOT)
    run("pip", "install", "--quiet", *(tmp_path.glob("*.whl") if source == "wheel" else [f"git+{ROOT.as_uri()}"]))
    run("nablafit", "example", "oscillator")
    run("nablafit", "solve", "oscillator.toml")
    assert "converged" in (tmp_path / "oscillator" / "report.html").read_text("utf-8")
    assert list((tmp_path / "env").glob("lib/*/site-packages/nablafit/py.typed"))
