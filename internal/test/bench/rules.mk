# Some workloads, as in `make bench WORKLOAD=count,session`. The others' results stay in build/bench.json. Empty runs them all.
WORKLOAD :=
# Extra flags, as in `make bench BENCHFLAGS='-system millrace -profiles build'`.
BENCHFLAGS :=
BENCH_CLASSES := build/bench/classes

.PHONY: bench bench-report bench-scaling bench-metrics bench-snapshots bench-programs

# Run these on a quiet machine.
bench: bench-programs $(BENCH_CLASSES) $(KAFKA_LIBS)
	@build/bench/bench -workload '$(WORKLOAD)' $(BENCHFLAGS)

# Prints the tables and draws the chart from build/bench.json, and runs nothing.
bench-report: bench-programs
	@build/bench/bench -report

bench-scaling: bench-programs $(KAFKA_LIBS)
	CGO_ENABLED=1 go build -o build/bench/subject-cgo ./internal/test/bench/cmd/subject
	@build/bench/bench -studies -workload '$(WORKLOAD)' $(BENCHFLAGS)

bench-metrics: bench-programs $(KAFKA_LIBS)
	@build/bench/bench -metrics -rounds 60 $(BENCHFLAGS)

bench-snapshots: bench-programs $(KAFKA_LIBS)
	@build/bench/bench -snapshots $(BENCHFLAGS)

bench-programs:
	CGO_ENABLED=0 go build -o build/bench/ ./internal/test/bench/cmd/...

$(BENCH_CLASSES): internal/test/bench/java/Subject.java $(DEFAULT_KAFKA_LIBS)
	rm -rf $@ $@.partial
	javac -proc:none -cp '$(DEFAULT_KAFKA_LIBS)/*' -d $@.partial $<
	mv $@.partial $@
