package serde_test

import (
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
)

type post struct {
	ID   int    `json:"id"`
	Text string `json:"text"`
}

func TestFlawsThatCannotChangeTheValueAreRead(t *testing.T) {
	for _, text := range []string{
		`{"cut":"a\ud83d","id":1,"text":"\ud83d\ude00\ufffd"}`,
		`{"id":1, "more": [{"\ude00": 1, "\ud83d" : "\udc00x"}],"text":"😀\ufffd"}`,
		"{\"id\":1,\"latin1\":\"caf\xe9\",\"text\":\"😀\ufffd\"}",
		"\ufeff" + `{"id":1,"text":"😀\ufffd"}` + "\r\n",
	} {
		if got, err := serde.JSON[post]().Decode(serde.Context{}, []byte(text)); err != nil || got != (post{1, "😀\ufffd"}) {
			t.Errorf("%q is read as %v, %v", text, got, err)
		}
	}
}

// Two broken keys would become one.
func TestBrokenUnicodeThatIsReadNeedsConsent(t *testing.T) {
	const cut = `{"id":1,"text":"a\ud83d"}`
	refuses(t, serde.JSON[post](), cut, "AllowInvalidUTF8")
	refuses(t, serde.JSON[map[string]int](), `{"\ud83d":1}`, "AllowInvalidUTF8")
	refuses(t, serde.JSON[post](), `{"cut":"\ud83d","id":"x"}`, "/id")
	if got, err := serde.JSON[post](jsontext.AllowInvalidUTF8(true)).Decode(serde.Context{}, []byte(cut)); got.Text != "a\ufffd" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestADurationIsStoredAsNanoseconds(t *testing.T) {
	type visits struct{ Total time.Duration }
	roundTrip(t, serde.JSON[visits](), visits{1500 * time.Millisecond}, hex.EncodeToString([]byte(`{"Total":1500000000}`)))
	refuses(t, serde.JSON[visits](), `{"Total":90.000000000}`, "Total") // Jackson's seconds.
}

func TestNullOutsideASourceIsTheZeroValue(t *testing.T) {
	if got, err := serde.JSON[post]().Decode(serde.Context{Internal: true}, []byte("null")); err != nil || got != (post{}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestExactNumbersKeepEveryDigit(t *testing.T) {
	const text = `{"a":[1234567890123456789,{"b":0.10}],"c":"1","d":null,"e":true}`
	s := serde.JSON[map[string]any](serde.ExactNumbers())
	value, err := s.Decode(serde.Context{}, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	if again, err := s.Encode(serde.Context{}, nil, value); string(again) != text {
		t.Errorf("it became %s, %v", again, err)
	}
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte(`{"cut":"a\ud83d","id":1,"text":"b"}`))
	f.Add([]byte("\ufeff{\"\xff\":[\"\\udc00\"]}"))
	strict, lenient := serde.JSON[post](), serde.JSON[post](jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := strict.Decode(serde.Context{}, data)
		if err != nil {
			return
		}
		if want, err := lenient.Decode(serde.Context{}, []byte(strings.TrimPrefix(string(data), "\ufeff"))); err != nil || got != want {
			t.Fatalf("got %v, but with no check of Unicode %v, %v", got, want, err)
		}
	})
}

func ExampleExactNumbers() {
	data := []byte(`{"id":1234567890123456789}`)
	rounded, _ := serde.JSON[map[string]any]().Decode(serde.Context{}, data)
	exact, _ := serde.JSON[map[string]any](serde.ExactNumbers()).Decode(serde.Context{}, data)
	fmt.Printf("%.0f %v\n", rounded["id"], exact["id"])
	// Output: 1234567890123456768 1234567890123456789
}

// The first release stored a duration only by marshalers of the user's, so those must win over nanoseconds.
func TestAUsersFormOfADurationIsKept(t *testing.T) {
	s := serde.JSON[time.Duration](
		json.WithMarshalers(json.MarshalFunc(func(d time.Duration) ([]byte, error) { return json.Marshal(d.Milliseconds()) })),
		json.WithUnmarshalers(json.UnmarshalFunc(func(data []byte, d *time.Duration) (err error) {
			*d, err = time.ParseDuration(string(data) + "ms")
			return err
		})))
	roundTrip(t, s, 1500*time.Millisecond, hex.EncodeToString([]byte("1500")))
}
