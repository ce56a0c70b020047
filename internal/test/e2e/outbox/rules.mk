POSTGRES_PACKAGES += ./internal/test/e2e/outbox ./examples/outbox

.PHONY: demo-outbox

demo-outbox:
	@$(WITH_POSTGRES) sh -c 'go run ./examples/outbox -database "$$MILLRACE_TEST_POSTGRES"'
