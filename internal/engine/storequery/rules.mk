.PHONY: bench-query

# Run it on a quiet machine. TESTFLAGS=-short only checks that it runs.
bench-query: $(KAFKA_LIBS)
	CGO_ENABLED=0 $(WITH_KAFKA) go test ./streams/query -run '^$$' -bench Queries -benchtime 1x -timeout 30m $(TESTFLAGS)
