# Runs the command that follows it beside a fresh PostgreSQL server.
WITH_POSTGRES := go run ./internal/test/pgtest/cmd/postgres
# The packages with tests that need PostgreSQL. Another rules.mk may add to them.
POSTGRES_PACKAGES += ./internal/test/pgtest ./streams/postgres/...

.PHONY: postgres test-postgres

postgres:
	@$(WITH_POSTGRES)

test-postgres: $(KAFKA_LIBS)
	$(WITH_KAFKA) $(WITH_POSTGRES) go test -count=1 $(TESTFLAGS) $(POSTGRES_PACKAGES)
