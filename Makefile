PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow bench pictures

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
	$(BIN)/python -m benchmarks.race
	$(BIN)/python -m benchmarks.standings
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.breadth
	$(BIN)/python -m benchmarks.sampling
	$(BIN)/python -m benchmarks.calibration
	$(BIN)/python -m benchmarks.fits
	$(BIN)/python -m benchmarks.coverage
	$(BIN)/python -m benchmarks.recurrent
	$(BIN)/python -m benchmarks.discovery

pictures: .venv/installed
	$(BIN)/python -m benchmarks.gallery
	$(BIN)/nablafit schema > docs/problem.schema.json

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
