SEED ?= 1
# How many seeds to run, from SEED on, in one JVM.
SEEDS ?= 1
CASES ?= 200
# Extra flags, as in `make parity PARITYFLAGS='-run session -rocksdb'`.
PARITYFLAGS :=
PARITY_CLASSES := build/parity/classes
PARITY := go run ./internal/test/parity/cmd/parity -classpath '$(PARITY_CLASSES):$(DEFAULT_KAFKA_LIBS)/*'

.PHONY: parity record-parity

# Other harnesses add prerequisites to this target, so its verdict comes last.
parity: $(PARITY_CLASSES)
	$(PARITY) -seed $(SEED) -seeds $(SEEDS) -cases $(CASES) $(PARITYFLAGS)

# Rewrites the answers that `make test` replays. Run it after changing a topology.
record-parity: $(PARITY_CLASSES)
	$(PARITY) -cases 6 -record internal/test/parity/testdata/java.jsonl.gz

$(PARITY_CLASSES): $(wildcard internal/test/parity/java/*.java) $(DEFAULT_KAFKA_LIBS)
	rm -rf $@ $@.partial
	javac -proc:none -cp '$(DEFAULT_KAFKA_LIBS)/*' -d $@.partial $(filter %.java,$^)
	mv $@.partial $@
