SEED ?= 1
# Extra flags, as in `make replay-check REPLAYFLAGS='-only 17'`.
REPLAYFLAGS :=
# The last release, whose handling of time the harness must find at fault.
REPLAY_RELEASE := f8908f7
# The directed topologies that it gets wrong, each with the ending that leaves it no other way to fail.
REPLAY_FAULTS := rekeyed-table:every-key foreign-key-then-window:every-key unmatched-then-window:every-key \
	sparse-keys:one-key shift-back:every-key

BROKER_PACKAGES += ./internal/test/replay ./internal/test/e2e/eventtime

.PHONY: replay-check replay-check-kafka replay-check-release

replay-check:
	@go build -o build/bin/replay ./internal/test/replay/cmd/replay
	@build/bin/replay -seed $(SEED) $(REPLAYFLAGS)

replay-check-kafka: $(KAFKA_LIBS)
	$(WITH_KAFKA) go test -count=1 -run OnKafka $(TESTFLAGS) ./internal/test/replay -seed $(SEED)

# Builds today's harness in a copy of the release. It passes only if each of the faults is found, which is exit code 1.
replay-check-release:
	@rm -rf build/replay/release && mkdir -p build/replay/release/internal/test
	@git archive $(REPLAY_RELEASE) | tar -x -C build/replay/release
	@cp -R internal/test/replay build/replay/release/internal/test
	@rm -f build/replay/release/internal/test/replay/op_*.go
	@go build -C build/replay/release -o "$(CURDIR)/build/bin/replay-release" ./internal/test/replay/cmd/replay
	@rm -rf build/replay/release
	@for fault in $(REPLAY_FAULTS); do \
		build/bin/replay-release -seed $(SEED) -dir '' -only $${fault%:*} -ending $${fault#*:}; \
		test $$? -eq 1 || { echo "replay: $${fault%:*} shows no difference on the release" >&2; exit 1; }; \
	done
	@echo 'replay: all $(words $(REPLAY_FAULTS)) faults of the release found'
