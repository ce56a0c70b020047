.PHONY: dashboard test-browser

# Not `go run`, which reports an error after Ctrl-C.
dashboard:
	@go build -o build/bin/dashboard ./examples/dashboard
	@build/bin/dashboard

# Needs Chromium on PATH. `make test` skips the tests without it, and always skips the slow ones, of which one starts Apache Kafka.
test-browser: kafka-libs
	MILLRACE_NEED_BROWSER=1 MILLRACE_SLOW_BROWSER_TESTS=1 go test -count=1 $(TESTFLAGS) ./internal/test/browser
