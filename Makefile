PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
export TF_CPP_MIN_LOG_LEVEL ?= 2
PY := $(VENV)/bin/python
CXX_SOURCES = $(shell find benchmarks cc cuda tests -name '*.cc' -o -name '*.cu' -o -name '*.h')

.PHONY: demo test gpu-counts gpu-programs lint format bench sanitize build clean

demo: build
	$(PY) -m examples.demo

test: build $(VENV)/has-test $(VENV)/has-keras2
	$(PY) -m pytest $(ARGS)

gpu-counts: build $(VENV)/has-test
	$(PY) -m tests.gpu.counts

# What scripts/gpu-check runs before it needs TensorFlow.
gpu-programs: build
	$(VENV)/bin/cmake --build build/temp.* --target engine_on_gpu timing_on_gpu
	install -s -D -t build/gpu build/temp.*/tests/gpu/*_on_gpu

lint: $(VENV)/has-lint $(VENV)/has-build
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(VENV)/bin/clang-format --dry-run --Werror $(CXX_SOURCES)
	$(PY) -m mypy

format: $(VENV)/has-lint
	$(PY) -m ruff check --fix-only .
	$(PY) -m ruff format .
	$(VENV)/bin/clang-format -i $(CXX_SOURCES)

bench: build $(VENV)/has-bench $(VENV)/has-keras2 $(VENV)/has-clients
	$(PY) -m benchmarks $(ARGS)

SANITIZERS ?= address,undefined
ROUNDS ?= 300
sanitize: $(VENV)/has-build
	$(VENV)/bin/cmake -GNinja -Bbuild/$(SANITIZERS) -DSANITIZERS=$(SANITIZERS) $(CMAKE_ARGS) \
	  -DTENSORFLOW_DIR=$(wildcard $(CURDIR)/$(VENV)/lib/*/site-packages/tensorflow)
	$(VENV)/bin/cmake --build build/$(SANITIZERS)
	build/$(SANITIZERS)/engine_stress $(ROUNDS)

# Builds into tf_segops/. Ninja recompiles only what changed.
build: $(VENV)/has-build
	$(PY) setup.py --quiet build_ext --inplace

clean:
	rm -rf build tf_segops/*.so

$(VENV)/has-pip:
	$(PYTHON) -m venv $(VENV)
	$(PY) -m pip install --quiet 'pip>=25.1'
	touch $@

$(VENV)/has-keras2 $(VENV)/has-clients: private PIP_FLAGS = --no-deps

# Installs a dependency group of pyproject.toml.
$(VENV)/has-%: pyproject.toml $(VENV)/has-pip
	$(PY) -m pip install --quiet $(PIP_FLAGS) --group $*
	touch $@
