.PHONY: bench-rate

bench-rate: $(KAFKA_LIBS)
	$(WITH_KAFKA) go test ./internal/test/e2e/redrive -run '^$$' -bench RateLimit -benchtime 1x $(TESTFLAGS)
