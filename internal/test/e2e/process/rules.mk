.PHONY: bench-recovery bench-memory memory-check

# Each starts a broker of its own, tuned for speed. Run them on a quiet machine.
TRIAL = CGO_ENABLED=0 go test ./internal/test/e2e/process -run '^$$' -timeout 30m $(TESTFLAGS) -bench

bench-recovery: $(KAFKA_LIBS)
	$(TRIAL) 'Recovery' -benchtime 1x

bench-memory: $(KAFKA_LIBS)
	$(TRIAL) 'Memory' -benchtime 1x

# Fails if a workload of large or many results passes 1.6 times its budget. CASE=foreign/x10 runs one.
memory-check: $(KAFKA_LIBS)
	$(TRIAL) 'BulkyWork/$(CASE)' -benchtime 1x
