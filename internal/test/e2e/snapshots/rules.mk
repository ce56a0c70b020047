BROKER_PACKAGES += ./internal/test/e2e/snapshots
S3_PACKAGES += ./internal/test/e2e/snapshots
