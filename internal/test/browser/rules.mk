.PHONY: dashboard test-browser

# Not `go run`, which reports an error after Ctrl-C.
dashboard:
	@go build -o build/bin/dashboard ./examples/dashboard
	@build/bin/dashboard

# Needs Chromium on PATH. `make test` runs the same tests, but skips them without it.
test-browser:
	MILLRACE_NEED_BROWSER=1 go test -count=1 $(TESTFLAGS) ./internal/test/browser
