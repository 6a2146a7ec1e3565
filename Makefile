PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo docs test install-check bench-setup

demo: $(VENV)/.product
	$(BIN)/twisard demo

test: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

docs: $(VENV)/.development
	$(BIN)/python docs/make_site.py

install-check: $(VENV)/.development
	PYTHON=$(abspath $(BIN)/python) bash .ci/install-check

# wisardpkg's build needs pybind11 without declaring it. aeon would replace Numba with an older one.
bench-setup: $(VENV)/.development
	$(BIN)/pip install -q faiss-cpu pybind11 setuptools wheel
	$(BIN)/pip install -q --no-build-isolation wisardpkg==1.6.3
	$(BIN)/pip install -q --no-deps aeon==1.6.0 deprecated wrapt
	$(BIN)/pip install -q 'nonconform>=2,<3; python_version >= "3.12"'

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.development: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[dev]'
	touch $@ $(VENV)/.product
