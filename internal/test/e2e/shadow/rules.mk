BROKER_PACKAGES += ./internal/test/e2e/shadow
