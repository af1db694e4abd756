"""The report in a browser, and results in a notebook."""

import dataclasses
import shutil
from xml.etree import ElementTree

import pytest
from jupyter_client.manager import run_kernel
from playwright.sync_api import sync_playwright

from nablafit.notation.typesetting import typeset

HOSTILE = '$\\frac$ {{ 7*7 }} </title><script>document.title = "run"</script><img src=x onerror=alert(1)>'


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        yield playwright.chromium.launch(executable_path=path, args=quiet)


def opened(browser, result, folder):
    result.save(folder)
    page, asked = browser.new_page(), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((folder / "report.html").as_uri())
    assert [own for own in asked if not own.startswith("data:")] == [(folder / "report.html").as_uri()]
    return page


@pytest.mark.parametrize(
    ("kind", "sections"),
    [
        ("forward", ["Problem", "Solution", "Where the error lies", "Training"]),
        ("fit", ["Figures", "Fit to the data"]),
        ("grey-box", ["Figures", "Where the error lies"]),
        ("discovery", ["Equations found", "Fit to the data"]),
    ],
)
def test_a_report_opens_offline_and_fits_a_phone(browser, stored, kind, sections, tmp_path):
    page = opened(browser, result := stored(kind), tmp_path)
    assert page.locator("h1 + section").inner_text().startswith(result.status)
    assert {*sections, "To reproduce"} <= set(page.locator("h2").all_inner_texts())
    assert page.locator("math").first.bounding_box()["width"] > 20
    assert min(page.evaluate("[...document.images].map(own => own.naturalWidth)")) > 400
    assert all(name in page.locator("table").first.inner_text() for name in result.unknowns or ())
    for width in (1400, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_titles_and_column_names_stay_text(browser, stored, tmp_path):
    fit = stored("fit")
    problem = fit.problem.changed(title=HOSTILE, data=[{"file": "a.csv", "columns": {"t": HOSTILE}}])
    page = opened(browser, dataclasses.replace(fit, problem=problem, messages=(HOSTILE,)), tmp_path)
    assert page.locator("h1").inner_text() == page.locator(".message").inner_text() == HOSTILE
    assert page.title().startswith(HOSTILE)
    assert page.locator("script, [onerror]").count() == 0


@pytest.mark.parametrize(
    ("text", "letters", "tags"),
    [
        ("u_t + u*u_x = nu*u_xx", "ut+uux=νuxx", {"msub"}),
        ("(a + b)/c^(2*n) >= sqrt(lambda)", "a+bc2n≥λ", {"mfrac", "msup", "msqrt"}),
        ("x''(0) = -abs(Omega)²*Nu", "x′′(0)=−|Ω|2Nu", {"msup"}),
        ("div(k*grad(T)) = 0 in steel", "∇⋅(k∇T)=0insteel", set()),
        ("U = [0, 1] on top where x < 1 or y < 1", "U=[0,1]ontopwherex<1ory<1", set()),
        ("diff(w, x, 4) = integral(f, s, 0, inf) between a and b", "∂4∂x4(w)=∫0∞fdsbetweenaandb", {"mfrac", "msubsup"}),
    ],
)
def test_typesetting(text, letters, tags):
    tree = ElementTree.fromstring(typeset(text))
    assert "".join("".join(tree.itertext()).split()) == letters
    assert tags <= {own.tag for own in tree.iter()}


def test_a_notebook_shows_the_problem_the_progress_and_the_result(spring):
    shown = []
    with run_kernel() as kernel:
        for cell in (f"import nablafit; problem = nablafit.Problem(**{spring}); problem", "nablafit.solve(problem)"):
            kernel.execute_interactive(cell, output_hook=shown.append, timeout=100)
    pages = [own["content"]["data"].get("text/html", "") for own in shown if "data" in own["content"]]
    assert "<math" in pages[0]
    assert any("<progress" in own for own in pages)
    assert "<strong>converged</strong>" in pages[-1]
