.PHONY: bench-recovery bench-memory

# Each starts a broker of its own, tuned for speed. Run them on a quiet machine.
TRIAL = CGO_ENABLED=0 go test ./internal/test/e2e/process -run '^$$' -timeout 30m $(TESTFLAGS) -bench

bench-recovery: $(KAFKA_LIBS)
	$(TRIAL) 'Recovery' -benchtime 1x

bench-memory: $(KAFKA_LIBS)
	$(TRIAL) 'Memory' -benchtime 1x
