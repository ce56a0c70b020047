SEED ?= 1
# Extra flags for the harness, as in `make chaos CHAOSFLAGS=-at-least-once`.
CHAOSFLAGS :=

.PHONY: chaos chaos-short chaos-programs

chaos: chaos-programs $(KAFKA_LIBS)
	@build/bin/chaos -seed $(SEED) $(CHAOSFLAGS)

chaos-short: chaos-programs $(KAFKA_LIBS)
	@build/bin/chaos -seed $(SEED) -faults 15 $(CHAOSFLAGS)

chaos-programs:
	go build -o build/bin/ ./internal/test/chaos/cmd/...
