SEED ?= 1
# Extra flags, as in `make live LIVEFLAGS='-cutovers 3'`.
LIVEFLAGS :=

.PHONY: live

live: $(KAFKA_LIBS)
	go build -o build/bin/ ./internal/test/live/cmd/...
	@build/bin/live -seed $(SEED) $(LIVEFLAGS)
