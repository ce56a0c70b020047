# Some queries, as in `make nexmark QUERY=q5` or QUERY=q4,q9. Empty runs them all.
QUERY :=
# Extra flags, as in `make nexmark NEXMARKFLAGS='-system millrace -profiles build'`.
NEXMARKFLAGS :=
FLINK_LIBS := build/flink/libs
FLINK_CLASSES := build/nexmark/classes
FLINK_SOURCES := $(wildcard internal/test/nexmark/java/*.java)

.PHONY: nexmark nexmark-programs

# Run this on a quiet machine. It is the only target that downloads Flink.
nexmark: nexmark-programs $(FLINK_CLASSES) $(KAFKA_LIBS)
	@build/nexmark/nexmark -query '$(QUERY)' $(NEXMARKFLAGS)

nexmark-programs:
	CGO_ENABLED=0 go build -o build/nexmark/ ./internal/test/nexmark/cmd/...

$(FLINK_LIBS): internal/test/nexmark/pom.xml
	rm -rf $@ $@.partial
	mvn -q -B -f $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/$@.partial"
	mv $@.partial $@

$(FLINK_CLASSES): $(FLINK_SOURCES) $(FLINK_LIBS)
	rm -rf $@ $@.partial
	mkdir -p $@.partial/META-INF/services
	echo SourceProgress >$@.partial/META-INF/services/org.apache.flink.metrics.reporter.MetricReporterFactory
	javac -proc:none -cp '$(FLINK_LIBS)/*' -d $@.partial $(FLINK_SOURCES)
	mv $@.partial $@
