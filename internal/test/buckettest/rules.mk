# The packages whose tests take a bucket from buckettest, and so also run against an S3 server.
S3_PACKAGES += ./internal/test/buckettest

.PHONY: test-s3

# This needs SeaweedFS: `weed` on the PATH.
test-s3:
	go run ./internal/test/buckettest/cmd/s3 go test -tags s3 -count=1 $(TESTFLAGS) $(S3_PACKAGES)
