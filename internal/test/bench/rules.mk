# One workload, as in `make bench WORKLOAD=count`. Empty runs them all.
WORKLOAD :=
# Extra flags, as in `make bench BENCHFLAGS='-system millrace -profiles build'`.
BENCHFLAGS :=
BENCH_CLASSES := build/bench/classes

.PHONY: bench bench-scaling bench-metrics bench-programs

# Run these on a quiet machine.
bench: bench-programs $(BENCH_CLASSES) $(KAFKA_LIBS)
	@build/bench/bench -workload '$(WORKLOAD)' $(BENCHFLAGS)

bench-scaling: bench-programs $(KAFKA_LIBS)
	CGO_ENABLED=1 go build -o build/bench/subject-cgo ./internal/test/bench/cmd/subject
	@build/bench/bench -studies -workload '$(WORKLOAD)' $(BENCHFLAGS)

bench-metrics: bench-programs $(KAFKA_LIBS)
	@build/bench/bench -metrics -rounds 60 $(BENCHFLAGS)

bench-programs:
	CGO_ENABLED=0 go build -o build/bench/ ./internal/test/bench/cmd/...

$(BENCH_CLASSES): internal/test/bench/java/Subject.java $(DEFAULT_KAFKA_LIBS)
	rm -rf $@ $@.partial
	javac -proc:none -cp '$(DEFAULT_KAFKA_LIBS)/*' -d $@.partial $<
	mv $@.partial $@
