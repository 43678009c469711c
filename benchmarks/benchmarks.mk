.PHONY: bench bench-all bench-audio bench-backdoor bench-blame bench-certify bench-compare bench-detectors bench-mend bench-prove bench-scale bench-text domains gpu-check paper

bench: $(BENCH_INSTALLED)
	$(BIN)/python -m benchmarks.search

bench-audio: $(INSTALLED)
	$(BIN)/python -m benchmarks.audio

bench-all: $(BENCH_INSTALLED)
	$(BIN)/python -m benchmarks.everything $(ARGS)

bench-backdoor: $(BENCH_INSTALLED)
	$(BIN)/python -m benchmarks.backdoor $(ARGS)

bench-blame: $(BENCH_INSTALLED)
	$(BIN)/python -m benchmarks.blame --rounds 2

bench-certify: $(INSTALLED)
	$(BIN)/python -m benchmarks.certify $(if $(PHOTOS),--photos $(PHOTOS))

bench-compare: $(BENCH_INSTALLED)
	$(BIN)/python -m benchmarks.compare

bench-detectors: $(INSTALLED)
	$(BIN)/python -m benchmarks.detectors

bench-mend: $(BENCH_INSTALLED)
	$(BIN)/python -m benchmarks.mend

bench-prove: $(INSTALLED)
	$(BIN)/python -m benchmarks.prove

bench-scale: $(INSTALLED)
	$(BIN)/python -m benchmarks.scale

bench-text: $(BENCH_INSTALLED)
	$(BIN)/python -m benchmarks.text

domains: $(BENCH_INSTALLED)
	$(BIN)/python -m benchmarks.domains

gpu-check: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu_check

paper: $(INSTALLED)
	$(BIN)/python -m benchmarks.paper
