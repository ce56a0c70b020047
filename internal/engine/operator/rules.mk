.PHONY: bench-growth

# Run it on a quiet machine.
bench-growth:
	go test -p 1 -run '^$$' -bench Growth -benchtime 1x $(TESTFLAGS) ./internal/engine/operator/...
