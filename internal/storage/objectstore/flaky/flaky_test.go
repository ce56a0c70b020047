package flaky

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/storage/objectstore/storetest"
)

func TestWithNoFaultsItIsAStore(t *testing.T) {
	storetest.Run(t, New(objectstore.Dir(t.TempDir()), 1, Faults{}))
}

func TestSomeFailedWritesTakeEffect(t *testing.T) {
	dir := t.TempDir()
	store := New(objectstore.Dir(dir), 1, Faults{Fail: 1})
	const writes = 20
	for i := range writes {
		if err := store.Put(t.Context(), fmt.Sprint(i), strings.NewReader("x")); !errors.Is(err, ErrInjected) {
			t.Fatalf("write %d returned %v", i, err)
		}
	}
	if stored := len(storetest.Keys(t, objectstore.Dir(dir), "")); stored == 0 || stored == writes {
		t.Errorf("%d of %d failed writes took effect; want some", stored, writes)
	}
}

func TestReadsAreSpoiltOrHang(t *testing.T) {
	store := New(objectstore.Dir(t.TempDir()), 1, Faults{Corrupt: 1})
	if err := store.Put(t.Context(), "key", strings.NewReader("abc")); err != nil {
		t.Fatal(err)
	}
	if data, err := objectstore.ReadAll(t.Context(), store, "key", 3); err != nil || string(data) != "acc" {
		t.Errorf("a corrupt read gave %q, %v", data, err)
	}
	store.Set(Faults{Hang: 1})
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, err := store.Get(ctx, "key"); !errors.Is(err, context.DeadlineExceeded) || store.Injected() != 2 {
		t.Errorf("a hanging read gave %v, after %d faults", err, store.Injected())
	}
}
