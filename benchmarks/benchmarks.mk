.PHONY: bench bench-blame bench-scale domains paper

bench: $(BENCH_INSTALLED)
	$(BIN)/python -m benchmarks.search

bench-blame: $(BENCH_INSTALLED)
	$(BIN)/python -m benchmarks.blame --rounds 2

bench-scale: $(INSTALLED)
	$(BIN)/python -m benchmarks.scale

domains: $(BENCH_INSTALLED)
	$(BIN)/python -m benchmarks.domains

paper: $(INSTALLED)
	$(BIN)/python -m benchmarks.paper
