.PHONY: bench-savepoint chaos-savepoint

# It starts a broker of its own, tuned for speed. Run it on a quiet machine.
bench-savepoint: $(KAFKA_LIBS)
	$(TRIAL) 'Savepoint' -benchtime 1x

TOOL_KILLS ?= 40
TOOL_SEED ?= 1

chaos-savepoint: $(KAFKA_LIBS)
	$(WITH_KAFKA) go test ./internal/test/e2e/process -count=1 -v -run 'TestAKilled(Create|RestoreOrReset)' -tool-kills $(TOOL_KILLS) -tool-seed $(TOOL_SEED)
