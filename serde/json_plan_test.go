package serde_test

import (
	"encoding/json/v2"
	"testing"

	"github.com/millrace/millrace/serde"
)

type plainOrder struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Product  string `json:"product"`
	Quantity int64  `json:"quantity"`
	Cents    int64  `json:"cents"`
}

var sampleOrder = plainOrder{ID: "Ab3dEfGh1jKlMnOpQr5tUv", Customer: "customer-1234", Product: "product-123", Quantity: 3, Cents: 45678}

// A text that the plan reads half of must not leave that half in json/v2's result.
func TestJSONWithAPlanEqualsJSONWithout(t *testing.T) {
	planned, unplanned := serde.JSON[plainOrder](), serde.JSON[plainOrder](json.Deterministic(true))
	for _, text := range []string{
		`{"id":"a","cents":5}`, "\ufeff" + `{"id":"a"}`, `{"id":"a","unread":"\ud83d","cents":5}`,
		`{"id":"a","cents":5.5}`, `{"id":"a","id":"b"}`, ` null`,
	} {
		got, err := planned.Decode(serde.Context{}, []byte(text))
		want, wantErr := unplanned.Decode(serde.Context{}, []byte(text))
		if got != want || (err == nil) != (wantErr == nil) {
			t.Errorf("%s gave %+v (%v), want %+v (%v)", text, got, err, want, wantErr)
		}
	}
	if data, err := planned.Encode(serde.Context{}, []byte("kept"), plainOrder{ID: "\xff"}); err == nil || string(data) != "kept" {
		t.Errorf("broken Unicode gave %q and %v, want the buffer as it was and an error", data, err)
	}
}

func BenchmarkJSON(b *testing.B) {
	for name, s := range map[string]serde.Serde[plainOrder]{
		"planned": serde.JSON[plainOrder](),
		"v2":      serde.JSON[plainOrder](json.Deterministic(true)), // Any option turns the plan off.
	} {
		data, err := s.Encode(serde.Context{}, nil, sampleOrder)
		if err != nil {
			b.Fatal(err)
		}
		b.Run(name+"/encode", func(b *testing.B) {
			for b.Loop() {
				_, _ = s.Encode(serde.Context{}, data[:0], sampleOrder)
			}
		})
		b.Run(name+"/decode", func(b *testing.B) {
			for b.Loop() {
				_, _ = s.Decode(serde.Context{}, data)
			}
		})
	}
}
