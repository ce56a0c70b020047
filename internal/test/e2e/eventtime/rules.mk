.PHONY: bench-watermarks

# Run it on a quiet machine.
bench-watermarks: $(KAFKA_LIBS)
	$(WITH_KAFKA) go test ./internal/test/e2e/eventtime -run '^$$' -bench . -benchtime 1x -timeout 30m $(TESTFLAGS)
