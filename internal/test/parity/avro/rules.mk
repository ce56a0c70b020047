SEED ?= 1
AVRO_CASES ?= 5000
AVRO_LIBS := build/avro/libs
FUZZTIME ?= 2m
SERDE_FUZZ_TARGETS := internal/codec/avro:FuzzParse internal/codec/avro:FuzzDecode serde/avro:FuzzFramed serde/protobuf:FuzzFramed serde/protobuf:FuzzSchema serde/jsonschema:FuzzFramed \
	serde:FuzzJSON serde/debezium:FuzzJSON internal/base/jsonplan:FuzzDecode internal/base/jsonplan:FuzzTypes

.PHONY: parity parity-avro record-avro fuzz fuzz-serdes

parity: parity-avro

parity-avro: $(AVRO_LIBS)
	go test -count=1 -v ./internal/test/parity/avro -run AgreesWithJava -libs "$(CURDIR)/$(AVRO_LIBS)" -seed $(SEED) -cases $(AVRO_CASES)

# Rewrites the answers that `make test` replays. Run it after changing the generator.
record-avro: $(AVRO_LIBS)
	go test -count=1 ./internal/test/parity/avro -run AgreesWithRecordedJava -libs "$(CURDIR)/$(AVRO_LIBS)"

$(AVRO_LIBS): internal/test/parity/avro/pom.xml
	rm -rf $@ $@.partial
	mvn -q -B -f $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/$@.partial"
	mv $@.partial $@

fuzz: fuzz-serdes

fuzz-serdes:
	for target in $(SERDE_FUZZ_TARGETS); do \
		nice go test ./$${target%:*} -run '^$$' -fuzz "^$${target#*:}$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s -parallel 1 || exit 1; \
	done
