.PHONY: bench-compile

# Run it on a quiet machine. `make bench-compile BASE=commit` measures that commit too, and gives the ratio.
bench-compile:
	@base=$$(mktemp -d) && trap 'rm -rf "$$base"' EXIT && \
		if [ -n "$$BASE" ]; then git archive -o "$$base/tree.tar" --end-of-options "$$BASE" && tar -xf "$$base/tree.tar" -C "$$base"; fi && \
		go run ./internal/test/compilebench $${BASE:+-base "$$base"} $(BENCHFLAGS)
