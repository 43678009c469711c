PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
BENCH_INSTALLED := .venv/.bench-installed

export ORT_DISABLE_TELEMETRY := 1

.DEFAULT_GOAL := help
.PHONY: help install demo test test-large lint format bench

help:
	@echo "make install      build .venv"
	@echo "make demo         audit the example models, and mend a copy"
	@echo "make test         run the tests (DXONNX_DATA adds those on the reference data)"
	@echo "make lint         ruff, mypy and the import order; 'make format' mends what it can"
	@echo "make test-large   tests that download models or need several GB"
	@echo "make test-export  export from real TensorFlow and MXNet"
	@echo "make gpu-check    run the CUDA tests, and time the CPU and the GPU"
	@echo "make bench        compare the search with its peers"
	@echo "make bench-all    time every command (ARGS='--only digits' chooses rows)"
	@echo "make bench-NAME   measure audio, backdoor, blame, certify, compare, detectors, mend, prove, scale or text"
	@echo "make domains      audit the paper's five domains (needs DXONNX_DATA)"
	@echo "make paper        repeat the paper's experiments (needs DXONNX_DATA)"
	@echo "make examples     train the example models again"

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

$(BENCH_INSTALLED): $(INSTALLED)
	$(BIN)/python -m pip install --editable '.[bench]'
	$(BIN)/python -m pip install --no-deps torchattacks  # it pins an old requests
	touch $@

install: $(INSTALLED)

demo: $(INSTALLED)
	$(BIN)/dxonnx demo

# glibc would hand each large array back to the system, and fault its pages in again for the next.
test: export MALLOC_TRIM_THRESHOLD_ := 268435456
test: export MALLOC_MMAP_THRESHOLD_ := 268435456
test: $(INSTALLED)
	$(BIN)/python -m compileall -q dxonnx
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder \
		-m "not large and not frameworks"

test-large: $(BENCH_INSTALLED)
	$(BIN)/pytest -m large

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

include models/recipes.mk
include benchmarks/benchmarks.mk
