package interop

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"flag"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"testing"
	"uuid"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/testutil"
)

var (
	python = flag.String("python", "", "a Python that has the packages of requirements.txt")
	record = flag.Bool("record", false, "rewrite the recorded exchange")
)

const recordingPath = "testdata/confluent.json"

type wireRecord struct {
	Case, Topic string
	IsKey       bool           `json:",omitzero"`
	Headers     []serde.Header `json:",omitempty"`
	Data        []byte
}

type recording struct {
	// Schemas are those that Confluent's serializers registered, in the order of their ids.
	Schemas []sr.SubjectSchema
	// Theirs is what they wrote, and Ours what their deserializers read rightly.
	Theirs, Ours []wireRecord
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// answer reads each of Confluent's records, and returns ours.
func answer(t *testing.T, fake *testutil.Registry, theirs []wireRecord) (ours []wireRecord) {
	all := cases()
	if len(theirs) != len(all) {
		t.Fatalf("Confluent's side has %d cases, and ours %d", len(theirs), len(all))
	}
	for _, r := range theirs {
		t.Run(r.Case, func(t *testing.T) { ours = append(ours, all[r.Case](t, fake.Client(), r)...) })
	}
	return ours
}

func runPeer(t *testing.T, command, url string, input []byte) []byte {
	var complaints bytes.Buffer
	peer := exec.CommandContext(t.Context(), *python, "peer.py", command, url, protoFiles())
	peer.Stdin = bytes.NewReader(input)
	peer.Stderr = &complaints
	output, err := peer.Output()
	if err != nil {
		t.Fatalf("peer.py %s: %v\n%s", command, err, &complaints)
	}
	return output
}

func TestExchangeWithConfluent(t *testing.T) {
	if *python == "" {
		t.Skip("it needs Python: run make interop")
	}
	fake := testutil.NewRegistry(t)
	var r recording
	must(0, json.Unmarshal(runPeer(t, "write", fake.URL(), nil), &r.Theirs))
	for _, subject := range fake.Subjects() {
		r.Schemas = append(r.Schemas, must(must(sr.NewClient(sr.URLs(fake.URL()))).Schemas(t.Context(), subject))...)
	}
	slices.SortStableFunc(r.Schemas, func(a, b sr.SubjectSchema) int { return cmp.Compare(a.ID, b.ID) })
	r.Ours = answer(t, fake, r.Theirs)
	runPeer(t, "read", fake.URL(), must(json.Marshal(r.Ours)))
	t.Logf("we read %d of Confluent's records, and Confluent read %d of ours", len(r.Theirs), len(r.Ours))
	if *record && !t.Failed() {
		must(0, os.WriteFile(recordingPath, append(must(json.Marshal(r, jsontext.WithIndent("\t"))), '\n'), 0o644))
	}
}

func TestTheRecordedExchange(t *testing.T) {
	var r recording
	must(0, json.Unmarshal(must(os.ReadFile(recordingPath)), &r))
	fake := testutil.NewRegistry(t)
	api := must(sr.NewClient(sr.URLs(fake.URL())))
	for _, then := range r.Schemas {
		must(api.RegisterSchema(t.Context(), then.Subject, then.Schema, -1, -1))
		// A GUID is the registry's choice, so the headers get today's.
		old, now := uuid.MustParse(then.GUID), uuid.MustParse(must(api.LookupSchema(t.Context(), then.Subject, then.Schema)).GUID)
		for _, theirs := range r.Theirs {
			for i, header := range theirs.Headers {
				theirs.Headers[i].Value = bytes.ReplaceAll(header.Value, old[:], now[:])
			}
		}
	}
	if ours := answer(t, fake, r.Theirs); !reflect.DeepEqual(ours, r.Ours) {
		t.Errorf("we write\n%v\nbut Confluent has read\n%v", ours, r.Ours)
	}
}
