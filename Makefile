PYTHON ?= python3
BIN := .venv/bin
DEMO := runs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: demo test benchmark

demo: .venv/installed
	$(BIN)/etude train arm-reach --out $(DEMO)/expert --no-report
	$(BIN)/etude synergies $(DEMO)/expert --out $(DEMO)/synergies.safetensors
	$(BIN)/etude distill $(DEMO)/expert --actions $(DEMO)/synergies.safetensors --out $(DEMO)/novice

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2

benchmark: .venv/installed-dev .peers/installed
	$(BIN)/python benchmarks/run.py $(SUITES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev,myo,dmc,cluster,onnx,minari,tensorboard]'
	touch $@

.peers/installed: benchmarks/peer-requirements.txt
	$(PYTHON) -m venv .peers
	.peers/bin/python -m pip install -q -r $<
	touch $@
