package provision

import (
	"reflect"
	"testing"

	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/serde/registry"
)

// Deployed applications hold these texts, so a new one would refuse their next start.
func TestEncodingsKeepTheirRecordedWords(t *testing.T) {
	type account struct {
		Region string `json:"region,omitempty"`
		Number *int32
		Tags   []string
		Parent *account `json:"-"`
		_      bool
	}
	type renamed string
	primitive := reflect.TypeOf(serde.String())
	client, err := registry.New("http://127.0.0.1:1") // Never contacted.
	if err != nil {
		t.Fatal(err)
	}
	framed, err := avro.New[string](client)
	if err != nil {
		t.Fatal(err)
	}
	unframed, err := avro.Plain[string]()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		data, serde reflect.Type
		depth       int
		want        string
	}{
		{reflect.TypeFor[string](), primitive, keyDepth, "string"},
		{reflect.TypeFor[int](), reflect.TypeOf(serde.Int()), keyDepth, "int64"},
		{reflect.TypeFor[[]byte](), reflect.TypeOf(serde.Bytes()), keyDepth, "bytes"},
		{reflect.TypeFor[renamed](), reflect.TypeOf(serde.JSON[string]()), keyDepth, "string as JSON"},
		{reflect.TypeFor[string](), reflect.TypeOf(framed), keyDepth, "string by a schema"},
		{reflect.TypeFor[string](), reflect.TypeOf(unframed), keyDepth, "string by a schema"},
		{reflect.TypeFor[*account](), reflect.TypeFor[*testing.T](), 0, "struct by a custom serde"},
		{reflect.TypeFor[account](), primitive, 1, "{region string, Number int32, Tags slice, - struct}"},
		{reflect.TypeFor[[][16]byte](), primitive, keyDepth, "slice of array of uint8"},
	} {
		if got := encodingText([]topology.Encoding{{What: "keys", Data: c.data, Serde: c.serde}}, c.depth, "keys"); got != c.want {
			t.Errorf("%v: got %q, want %q", c.data, got, c.want)
		}
	}
}
