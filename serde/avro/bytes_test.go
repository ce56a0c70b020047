package avro_test

import (
	"math/big"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/serde/registry"
	"github.com/millrace/millrace/testutil"
)

func wantFramed[T any](t *testing.T, s serde.Serde[T], c serde.Context, value T, body string) {
	t.Helper()
	want := framed(1, body)
	if got, err := s.Encode(c, []byte("kept"), value); string(got) != "kept"+string(want) {
		t.Errorf("%v is written as % x, %v; want % x", value, got, err, want)
	}
	got, err := s.Decode(c, want)
	if diff := cmp.Diff(value, got, sameDecimal); err != nil || diff != "" {
		t.Errorf("reading % x: %v\n%s", want, err, diff)
	}
}

func TestBytesHaveNoLengthExceptInStores(t *testing.T) {
	client := testutil.NewRegistry(t).Client()
	s := must(avro.New[[]byte](client))
	looksLikeALength := []byte{2, 7}
	wantFramed(t, s, users, looksLikeALength, "02 07")
	wantFramed(t, s, users, []byte{}, "")
	wantFramed(t, must(avro.New[[]byte](client.With(registry.UseLatest()))), users, looksLikeALength, "02 07")
	wantFramed(t, s, serde.Context{Topic: "app-s-changelog", Internal: true}, looksLikeALength, "04 02 07")
	wantFramed(t, must(avro.New[[]byte](client, avro.BytesLength(true))), users, looksLikeALength, "04 02 07")
	wantResolved(t, `{"type":"bytes"}`, "6869", "hi")
}

func TestAWholeDecimalKeepsItsLengthUnlessTold(t *testing.T) {
	client := testutil.NewRegistry(t).Client()
	schema := avro.Schema(`{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`)
	s := must(avro.New[*big.Rat](client, schema))
	wantFramed(t, s, users, big.NewRat(123, 100), "02 7b")
	wantFramed(t, must(avro.New[*big.Rat](client, schema, avro.BytesLength(false))), users, big.NewRat(123, 100), "7b")
	_, err := s.Decode(users, framed(1, "7b"))
	wantError(t, err, "avro.BytesLength(false)")
}
