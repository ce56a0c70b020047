.PHONY: bench-postgres

# As in `make bench-postgres BENCHFLAGS='-rows 100000'`.
bench-postgres: $(KAFKA_LIBS)
	$(WITH_KAFKA) go run ./internal/test/sinkbench $(BENCHFLAGS)
