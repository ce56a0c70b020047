SEED ?= 1
# Extra flags for the harnesses, as in `make chaos CHAOSFLAGS=-at-least-once` or `make simulate SIMULATEFLAGS='-only 10017'`.
CHAOSFLAGS :=
SIMULATEFLAGS :=

.PHONY: chaos chaos-short chaos-programs chaos-postgres simulate

chaos: chaos-programs $(KAFKA_LIBS)
	@build/bin/chaos -seed $(SEED) $(CHAOSFLAGS)

chaos-short: chaos-programs $(KAFKA_LIBS)
	@build/bin/chaos -seed $(SEED) -faults 15 $(CHAOSFLAGS)

chaos-programs:
	go build -o build/bin/ ./internal/test/chaos/cmd/chaos ./internal/test/chaos/cmd/instance

POSTGRES_PACKAGES += ./internal/test/chaos/pgchaos

chaos-postgres: $(KAFKA_LIBS)
	go build -o build/bin/ ./internal/test/chaos/cmd/chaos-postgres ./internal/test/chaos/cmd/postgres-instance
	@build/bin/chaos-postgres -seed $(SEED) $(CHAOSFLAGS)

simulate:
	@go test -c -o build/bin/chaos.test ./internal/test/chaos
	@go build -o build/bin/ ./internal/test/chaos/cmd/simulate
	@build/bin/simulate -seed $(SEED) $(SIMULATEFLAGS)
