package avro

import (
	"bytes"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"github.com/millrace/millrace/internal/codec/avro"
)

var (
	libs  = flag.String("libs", "", "the directory of Apache Avro's jars")
	seed  = flag.Uint64("seed", 1, "the seed of the random cases")
	cases = flag.Int("cases", 5000, "how many cases to run")
)

const (
	recording     = "testdata/java.jsonl"
	recordedCases = 120
)

var anyType = reflect.TypeFor[any]()

// The specification, and Java's own compatibility check, need a record's name to
// match. Java's reader takes any record whose fields happen to fit.
var (
	errJavaIgnoresName = errors.New("only Java reads a record under another record's name")
	otherRecord        = regexp.MustCompile(`the writer's record \S+ cannot be read as (record|union) `)
)

type question struct {
	Writer, Reader string
	Bytes          string
	Seed           int64

	writer, reader *avro.Schema
	text           string
}

type answer struct {
	Compatible bool
	// Go is what Java read from Go's bytes, and Java is a value of its own.
	Go, Java sample
}

type sample struct {
	Bytes, Blocked, Text        string
	ResolvedBytes, ResolvedText string
	Refused                     bool
}

func TestAgreesWithJava(t *testing.T) {
	if *libs == "" {
		t.Skip("needs Java: run make parity-avro")
	}
	questions := ask(t, *seed, *cases)
	compare(t, questions, runJava(t, questions))
}

func TestAgreesWithRecordedJava(t *testing.T) {
	questions := ask(t, 0, recordedCases)
	if *libs != "" {
		if err := os.WriteFile(recording, runJava(t, questions), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	answers, err := os.ReadFile(recording)
	if err != nil {
		t.Fatal(err)
	}
	compare(t, questions, answers)
}

func ask(t *testing.T, seed uint64, count int) []question {
	questions := make([]question, count)
	for i := range questions {
		g := newGenerator(seed, uint64(i))
		root := g.record(0)
		if g.oneIn(5) {
			root = g.schema(0)
		}
		q := question{Writer: g.print(root), Reader: g.print(g.evolve(root)), Seed: g.Int64()}
		var err error
		q.writer, err = avro.Parse(q.Writer)
		if err != nil {
			t.Fatalf("%s: %v", q.Writer, err)
		}
		q.reader, err = avro.Parse(q.Reader)
		if err != nil {
			t.Fatalf("%s: %v", q.Reader, err)
		}
		value := g.value(root, 0)
		q.Bytes, err = encode(q.writer, reflect.ValueOf(&value).Elem())
		if err != nil {
			t.Fatalf("encode %v as %s: %v", value, q.Writer, err)
		}
		q.text = describe(root, value)
		questions[i] = q
	}
	return append(questions, askDerived(t))
}

func runJava(t *testing.T, questions []question) []byte {
	var in, log bytes.Buffer
	for _, q := range questions {
		if err := json.MarshalWrite(&in, q); err != nil {
			t.Fatal(err)
		}
		in.WriteByte('\n')
	}
	java := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-cp", filepath.Join(*libs, "*"), "Peer.java")
	java.Stdin = &in
	java.Stderr = &log
	out, err := java.Output()
	if err != nil {
		t.Fatalf("Java: %v at %+v\n%.3000s", err, questions[min(bytes.Count(out, []byte("\n")), len(questions)-1)], &log)
	}
	return out
}

func compare(t *testing.T, questions []question, output []byte) {
	lines := slices.Collect(bytes.Lines(output))
	if len(lines) != len(questions) {
		t.Fatalf("%d answers to %d questions", len(lines), len(questions))
	}
	var failed, refused, incompatible, lenient int
	for i, q := range questions {
		var a answer
		if err := json.Unmarshal(lines[i], &a); err != nil {
			t.Fatal(err)
		}
		if err := q.check(a); errors.Is(err, errJavaIgnoresName) && !a.Compatible {
			lenient++
		} else if err != nil {
			failed++
			if failed <= 5 {
				t.Errorf("case %d: %v\nwriter %s\nreader %s", i, err, q.Writer, q.Reader)
			}
		}
		if a.Go.Refused || a.Java.Refused {
			refused++
		}
		if !a.Compatible {
			incompatible++
		}
	}
	t.Logf("%d cases, %d disagreements; Java finds %d incompatible and refuses a value in %d; in %d %v",
		len(questions), failed, incompatible, refused, lenient, errJavaIgnoresName)
	if lenient > len(questions)/1000 {
		t.Error("too many records are refused for their name")
	}
	if refused == 0 || refused > len(questions)/2 {
		t.Error("the cases must mostly resolve, and sometimes not")
	}
}

func (q question) check(a answer) error {
	if a.Go.Bytes != q.Bytes || a.Go.Text != q.text {
		return fmt.Errorf("wrote %s as %s; Java reads %s and writes %s", q.text, q.Bytes, a.Go.Text, a.Go.Bytes)
	}
	if err := avro.CanRead(q.reader, q.writer); (err == nil) != a.Compatible {
		return fmt.Errorf("CanRead = %v; Java says compatible is %t", err, a.Compatible)
	}
	for _, input := range []struct {
		sample
		data string
	}{{a.Go, a.Go.Bytes}, {a.Java, a.Java.Bytes}, {a.Java, a.Java.Blocked}} {
		if err := checkRead(q.writer, q.writer, input.data, sample{ResolvedBytes: input.Bytes, ResolvedText: input.Text}); err != nil {
			return fmt.Errorf("read %s: %w", input.data, err)
		}
		if err := checkRead(q.writer, q.reader, input.data, input.sample); err != nil {
			return fmt.Errorf("resolve %s: %w", input.data, err)
		}
	}
	return nil
}

// checkRead reads data into generic values and into structs, and writes each back.
func checkRead(writer, reader *avro.Schema, dataHex string, want sample) error {
	data, err := hex.DecodeString(dataHex)
	if err != nil {
		return err
	}
	for _, t := range []reflect.Type{anyType, structType(reader)} {
		v := reflect.New(t).Elem()
		err := avro.NewDecoder(writer, reader, t).Decode(data, v)
		if err != nil && !want.Refused && otherRecord.MatchString(err.Error()) {
			return fmt.Errorf("%w: %w", errJavaIgnoresName, err)
		}
		if (err != nil) != want.Refused {
			return fmt.Errorf("error %v; Java gives %q", err, want.ResolvedText)
		}
		if want.Refused {
			continue
		}
		if t == anyType {
			if got := describe(reader, v.Interface()); got != want.ResolvedText {
				return fmt.Errorf("got %s; Java gives %s", got, want.ResolvedText)
			}
		}
		if got, err := encode(reader, v); err != nil || got != want.ResolvedBytes {
			return fmt.Errorf("written back from %s as %s, %v; Java writes %s", t, got, err, want.ResolvedBytes)
		}
	}
	return nil
}

func encode(s *avro.Schema, v reflect.Value) (string, error) {
	encoder, err := avro.NewEncoder(s, v.Type(), false)
	if err != nil {
		return "", err
	}
	data, err := encoder.Append(nil, v)
	return hex.EncodeToString(data), err
}
