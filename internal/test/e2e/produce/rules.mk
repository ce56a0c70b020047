BROKER_PACKAGES += ./internal/test/e2e/produce

.PHONY: test-epochs

# One worker commits until its producer id has no epoch left. It takes several minutes.
test-epochs: $(KAFKA_LIBS)
	$(WITH_KAFKA) go test ./internal/test/e2e/produce -count=1 -v -timeout 60m -run EpochExhaustion -exhaust-epochs
