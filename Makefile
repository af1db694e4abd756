PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow bench

demo: .venv/installed
	mkdir -p build/demo
	cd build/demo && rm -f oscillator.toml && ../../$(BIN)/nablafit example oscillator
	$(BIN)/nablafit solve build/demo/oscillator.toml --baseline --out build/demo/oscillator

test: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 -m "not slow"

test-slow: .venv/installed
	$(BIN)/pytest --numprocesses 2 -m slow

bench: .venv/installed
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.sampling
	$(BIN)/python -m benchmarks.calibration
	$(BIN)/python -m benchmarks.fits
	$(BIN)/python -m benchmarks.coverage
	$(BIN)/python -m benchmarks.recurrent

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
