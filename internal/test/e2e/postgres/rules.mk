POSTGRES_PACKAGES += ./internal/test/e2e/postgres ./examples/postgres

.PHONY: demo-postgres

# This needs only Go and PostgreSQL. Another file: `make demo-postgres FLIGHTS=flights.jsonl`.
demo-postgres:
	@$(WITH_POSTGRES) sh -c 'go run ./examples/postgres -database "$$MILLRACE_TEST_POSTGRES" -flights "$$0"' "$(FLIGHTS)"
