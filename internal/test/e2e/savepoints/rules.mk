.PHONY: bench-live

S3_PACKAGES += ./internal/test/e2e/savepoints

STATE_MIB ?= 1024

# It starts a broker of its own, tuned for speed. Run it on a quiet machine.
bench-live: $(KAFKA_LIBS)
	CGO_ENABLED=0 go test ./internal/test/e2e/savepoints -run '^$$' -timeout 5m -bench Silence -benchtime 1x $(TESTFLAGS) -state-mib $(STATE_MIB)
