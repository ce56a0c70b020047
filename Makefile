export GOTOOLCHAIN := go1.27.3

# The packages whose tests also run against Apache Kafka.
BROKER_PACKAGES := ./internal/test/kafkatest ./internal/runtime ./internal/kafka/fetch ./internal/test/e2e/process ./internal/admin/savepoint/transfer \
	./internal/test/e2e/bounded ./internal/test/e2e/cutover ./internal/test/e2e/savepoints ./internal/test/e2e/sinks ./internal/control/lease \
	./internal/test/e2e/redrive ./internal/admin/takeover ./internal/test/e2e/idle ./internal/test/compat ./streams/... ./examples/...
# The packages whose tests run the library on more than one goroutine.
RACE_PACKAGES := ./internal/runtime/... ./internal/kafka/fetch ./internal/test/chaos ./internal/test/e2e/redrive ./streams/... ./serde/registry \
	./internal/test/e2e/bounded ./internal/test/e2e/cutover ./internal/test/e2e/savepoints ./internal/test/e2e/shadow ./internal/test/e2e/sinks
# Extra flags for go test, as in `make test-kafka TESTFLAGS='-v -run Restore'`.
TESTFLAGS :=

# The jars of the Apache Kafka that pom.xml names. The comparisons with Kafka Streams always use these.
DEFAULT_KAFKA_VERSION := 4.4.0
DEFAULT_KAFKA_LIBS := build/kafka/libs
# The brokers' version, as in `make test-kafka KAFKA_VERSION=3.9.1`.
KAFKA_VERSION := $(DEFAULT_KAFKA_VERSION)
# The brokers' jars. A target that starts a broker depends on this directory.
KAFKA_LIBS := $(DEFAULT_KAFKA_LIBS)
ifneq ($(KAFKA_VERSION),$(DEFAULT_KAFKA_VERSION))
KAFKA_LIBS := build/kafka-$(KAFKA_VERSION)/libs
export MILLRACE_TEST_KAFKA_VERSION := $(KAFKA_VERSION)
endif
# Runs the command that follows it beside a fresh broker.
WITH_KAFKA := go run ./internal/test/kafkatest/cmd/kafka

GOLANGCI_VERSION := v2.15.0
GOLANGCI := build/bin/golangci-lint-$(GOLANGCI_VERSION)

.PHONY: demo test race race-short kafka kafka-libs test-kafka lint

# These need only Go, and race a C compiler.

demo:
	@go run ./examples/wordcount

test:
	go test $(TESTFLAGS) ./...

race:
	CGO_ENABLED=1 go test -race $(TESTFLAGS) $(RACE_PACKAGES)

# The engine and its queries alone. The rest take as long again to compile.
race-short: RACE_PACKAGES := ./internal/runtime/... ./internal/kafka/fetch ./streams/query
race-short: race

# These need Java 17 and Maven as well.

kafka: $(KAFKA_LIBS)
	$(WITH_KAFKA)

test-kafka: $(KAFKA_LIBS)
	$(WITH_KAFKA) go test -count=1 $(TESTFLAGS) $(BROKER_PACKAGES)

kafka-libs: $(KAFKA_LIBS)

# The directory gets its name last, so an interrupted download never counts as done.
define copy-kafka-jars
rm -rf $@ $@.partial
mvn -q -B -f internal/test/kafkatest/pom.xml dependency:copy-dependencies -Dkafka.version=$(1) -DoutputDirectory="$(CURDIR)/$@.partial"
mv $@.partial $@
endef

$(DEFAULT_KAFKA_LIBS): internal/test/kafkatest/pom.xml
	$(call copy-kafka-jars,$(DEFAULT_KAFKA_VERSION))

build/kafka-%/libs:
	$(call copy-kafka-jars,$*)

lint: $(GOLANGCI)
	go vet ./...
	$(GOLANGCI) run ./...

$(GOLANGCI):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
	mv $(@D)/golangci-lint $@

# The parity, chaos and fuzz harnesses bring their own targets.
-include $(sort $(shell find internal -name rules.mk))
