package typedstore_test

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/serde"
)

func TestOnlySmallLatestVersionsAreCached(t *testing.T) {
	codec := typedstore.NewAnyCodec(record.TypeOf[string](), serde.String(), serde.Context{})
	versions := typedstore.NewAnyVersioned(newState(t, nil).Stores()[0], codec, codec, 10)
	versions.SetClock(&number{}, &number{})
	cache, key := versions.CacheLatest(&number{}), "k"
	for _, size := range []int{100, 100_000, 200} {
		value := strings.Repeat("v", size)
		_, err := versions.Put(&key, typedstore.Version[any]{Stamped: typedstore.Stamped[any]{Value: &value, Time: 1}})
		must(t, err)
		for range 2 {
			got, _, err := typedstore.Typed[string](versions.Get(&key, 1))
			must(t, err)
			wantEqual(t, "the value's length", len(got.Value), size)
		}
		wantEqual(t, "whether the version is cached", cache.Size() > 0, size < 1000)
	}
}
