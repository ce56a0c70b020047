.PHONY: apidiff

# Compares the working tree with a commit, as in `make apidiff BASE=HEAD~1`.
# With APIDIFFFLAGS=-list it prints that commit's API, which is how a release's listing is made.
apidiff:
	@test -n "$$BASE" || { echo 'give a commit: make apidiff BASE=commit' >&2; exit 2; }
	@base=$$(mktemp -d) && trap 'rm -rf "$$base"' EXIT && git archive -o "$$base/tree.tar" --end-of-options "$$BASE" && \
		tar -xf "$$base/tree.tar" -C "$$base" && go run ./internal/test/repo/cmd/apidiff $(APIDIFFFLAGS) "$$base"
