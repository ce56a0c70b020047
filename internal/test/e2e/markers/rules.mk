.PHONY: test-dropped-marker

# It kills a broker in a cluster of its own, and needs a version of Kafka that has KAFKA-20734.
test-dropped-marker: kafka-libs
	MILLRACE_TEST_DROPPED_MARKER=1 go test -count=1 $(TESTFLAGS) -run TestApacheKafka ./internal/test/e2e/markers
