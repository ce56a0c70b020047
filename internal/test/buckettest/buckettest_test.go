package buckettest

import (
	"testing"

	"github.com/millrace/millrace/internal/storage/objectstore/storetest"
)

func TestTheBucketIsAStore(t *testing.T) { storetest.Run(t, Store(New(t))) }
