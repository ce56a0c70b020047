package jsonplan_test

import (
	"bytes"
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/internal/base/jsonplan"
)

var options = jsonv1.FormatDurationAsNano(true)

type line struct {
	Product string  `json:"product"`
	Count   uint16  `json:"count,omitzero"`
	Price   float64 `json:"price,omitzero"`
}

type audit struct {
	By string    `json:"by,omitempty"`
	At time.Time `json:"at,omitzero"`
}

type status string

type order struct {
	ID int64 `json:"id"`
	audit
	Status status        `json:"status"`
	Paid   bool          `json:"paid,omitzero"`
	Small  int8          `json:"small"`
	Large  uint64        `json:"large"`
	Weight float32       `json:"weight"`
	Took   time.Duration `json:"took"`
	Lines  []line        `json:"lines,omitempty"`
	Grid   [][]int32     `json:"grid,omitzero"`
	Gift   *line         `json:"gift,omitempty"`
	Note   **string
	Secret string `json:"-"`
	hidden int
}

var orderTexts = []string{
	`{"id":1,"by":"a","at":"2026-03-01T10:00:00.5+02:00","status":"new","paid":true,"small":-128,"large":18446744073709551615,` +
		`"weight":1.5e-7,"took":5,"lines":[{"product":"é\n\ud83d\ude00","count":2,"price":-0.0}],"grid":[[],[1,2,3,4,5],null],` +
		`"gift":{},"Note":"x"}`,
	` { "status" : "a long text with no escapes" , "id" : -9223372036854775808 , "paid": false, "lines" : [ ] } `,
	`{"x":{"a":[1,-2.5E+3,true,false,null,"\"",{}],"b":{"a":0}},"i\u0064":7,"ID":8,"Secret":"s","hidden":1,"gift":null,"Note":null}`,
	`{"at":"2026-03-01T10:00:00Z","id":-0}`, `{}`, `null`,
}

var flawedTexts = []string{
	``, `{`, `{"id":1,}`, `{,}`, `{"id" 1}`, `{"id":1} x`, `[]`, `nul`, "\ufeff{}", `{"id":1,"id":1}`, `{"id":null,"i\u0064":2}`,
	`{"x":1,"x":2}`, `{"x":{"a":1,"\u0061":2}}`, `{"x":[1,]}`, `{"x":01}`, `{"x":1.}`, `{"x":-}`, `{"x":1e}`, `{"x":tru}`,
	`{"id":1.0}`, `{"id":1e3}`, `{"id":01}`, `{"id":"1"}`, `{"id":9223372036854775808}`, `{"id":-9223372036854775809}`,
	`{"small":128}`, `{"small":-129}`, `{"large":-0}`, `{"large":18446744073709551616}`, `{"weight":1e39}`, `{"paid":1}`,
	"{\"status\":\"\xff\"}", "{\"x\":\"12345678\xc3\"}", "{\"status\":\"a\tb\"}", `{"status":"\ud83d"}`, `{"status":"\x"}`, `{"status":"\`,
	`{"at":"2026-03-01T1:00:00Z"}`, `{"at":"2026-03-01T10:00:00,5Z"}`, `{"at":"2026-03-01T10:00:00+24:00"}`,
	`{"at":"2026-03-01T10:00:00+02:60"}`, `{"at":""}`, `{"lines":{}}`,
}

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

// decodesAlike fails if the plan accepts a text and json/v2 does not give the same value.
func decodesAlike(t fataler, plan *jsonplan.Plan, goType reflect.Type, text []byte) (accepted bool) {
	t.Helper()
	got, want := reflect.New(goType), reflect.New(goType)
	scratch := bytes.Clone(text)
	if !plan.Decode(scratch, got.UnsafePointer()) {
		return false
	}
	clear(scratch) // The value must not depend on the text.
	if err := json.Unmarshal(text, want.Interface(), options); err != nil {
		t.Fatalf("%v accepted %q, which json/v2 refuses: %v", goType, text, err)
	}
	if !reflect.DeepEqual(got.Interface(), want.Interface()) {
		t.Fatalf("%v read %q as %#v, want %#v", goType, text, got.Elem(), want.Elem())
	}
	encodesAlike(t, plan, got)
	return true
}

// encodesAlike fails unless the plan and json/v2 write the same text, or both refuse.
func encodesAlike(t fataler, plan *jsonplan.Plan, pointer reflect.Value) []byte {
	t.Helper()
	const prefix = "kept,"
	got, ok := plan.Encode([]byte(prefix), pointer.UnsafePointer())
	want, err := json.Marshal(pointer.Interface(), options)
	if ok != (err == nil) || ok && string(got) != prefix+string(want) {
		t.Fatalf("%#v was written as %q (%v), want %q (%v)", pointer.Elem(), got, ok, want, err)
	}
	if !ok {
		return nil
	}
	return want
}

func TestSoundTextsAreReadAndFlawedOnesDeclined(t *testing.T) {
	goType := reflect.TypeFor[order]()
	plan := jsonplan.For(goType)
	for _, text := range orderTexts {
		if !decodesAlike(t, plan, goType, []byte(text)) {
			t.Errorf("declined %s", text)
		}
	}
	for _, text := range flawedTexts {
		if decodesAlike(t, plan, goType, []byte(text)) {
			t.Errorf("accepted %s", text)
		}
	}
}

func TestHiddenFieldsAreNotWritten(t *testing.T) {
	text := encodesAlike(t, jsonplan.For(reflect.TypeFor[order]()), reflect.ValueOf(&order{Secret: "secret", hidden: 77}))
	if bytes.Contains(text, []byte("secret")) || bytes.Contains(text, []byte("77")) {
		t.Errorf("wrote %s", text)
	}
}

func TestDeepAndWideUnknownMembersAreLeftToTheCaller(t *testing.T) {
	deep := `{"x":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + `}`
	wide := `{"id":1`
	for i := range 100 {
		wide += fmt.Sprintf(`,"x%d":0`, i)
	}
	goType := reflect.TypeFor[order]()
	for _, text := range []string{deep, wide + "}"} {
		if decodesAlike(t, jsonplan.For(goType), goType, []byte(text)) {
			t.Errorf("accepted %.20s", text)
		}
	}
}

type tree struct{ Children []tree }

type neverZero int

func (neverZero) IsZero() bool { return false }

func TestUnusualTypesHaveNoPlan(t *testing.T) {
	for _, value := range []any{
		map[string]int{}, []any{}, [2]int{}, []byte{}, tree{}, netip.Addr{}, &netip.Addr{}, struct{}{}, struct{ hidden int }{},
		struct{ time.Time }{}, struct{ *line }{}, struct{ status }{}, struct{ Raw jsonv1.RawMessage }{},
		struct {
			N int `json:",string"`
		}{},
		struct {
			N neverZero `json:",omitzero"`
		}{},
		struct {
			At *time.Time `json:",omitzero"`
		}{},
		struct {
			line `json:"line"`
		}{},
		struct {
			line
			Product string `json:"product"`
		}{},
	} {
		if jsonplan.For(reflect.TypeOf(value)) != nil {
			t.Errorf("%T has a plan", value)
		}
	}
}

func drawType(t *rapid.T, depth int) reflect.Type {
	leaves := []any{
		false, "", status(""), 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
		float32(0), 0.0, time.Time{}, time.Second,
	}
	switch shape := rapid.IntRange(0, 5).Draw(t, "shape"); {
	case depth == 0 || shape > 3:
		return reflect.TypeOf(rapid.SampledFrom(leaves).Draw(t, "leaf"))
	case shape == 3:
		return reflect.PointerTo(drawType(t, depth-1))
	case shape == 2:
		return reflect.SliceOf(drawType(t, depth-1))
	}
	fields := make([]reflect.StructField, rapid.IntRange(1, 4).Draw(t, "fields"))
	for i := range fields {
		name := rapid.SampledFrom([]string{"", "", "", "a", "a b", "$a.b-c", "F1", "-"}).Draw(t, "name")
		option := rapid.SampledFrom([]string{"", ",omitempty", ",omitzero", ",omitzero,omitempty"}).Draw(t, "option")
		tag := reflect.StructTag(`json:"` + name + option + `"`)
		fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: drawType(t, depth-1), Tag: tag}
	}
	return reflect.StructOf(fields)
}

func drawValue(t *rapid.T, v reflect.Value) {
	if rapid.IntRange(0, 4).Draw(t, "zero") == 4 {
		return
	}
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		zone := time.FixedZone("", rapid.IntRange(-90_000, 90_000).Draw(t, "zone"))
		v.Set(reflect.ValueOf(time.Unix(rapid.Int64Range(-7e10, 3e11).Draw(t, "s"), rapid.Int64Range(0, 1e9).Draw(t, "ns")).In(zone)))
	case v.CanInt():
		v.SetInt(rapid.Int64().Draw(t, "int"))
	case v.CanUint():
		v.SetUint(rapid.Uint64().Draw(t, "uint"))
	case v.CanFloat():
		special := rapid.SampledFrom([]float64{math.Copysign(0, -1), math.NaN(), math.Inf(1), 1e21, 1e-7})
		v.SetFloat(rapid.OneOf(rapid.Float64(), special).Draw(t, "float"))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString(rapid.OneOf(rapid.String(), rapid.StringMatching(`[ -\x7f]{0,30}`), rapid.Just("12345678\xff")).Draw(t, "string"))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		drawValue(t, v.Elem())
	case v.Kind() == reflect.Slice:
		length := rapid.IntRange(0, 6).Draw(t, "length")
		v.Set(reflect.MakeSlice(v.Type(), length, length))
		for i := range length {
			drawValue(t, v.Index(i))
		}
	default:
		for i := range v.NumField() {
			drawValue(t, v.Field(i))
		}
	}
}

// anyTypeAgrees writes a value of a random type, reads it back, and then reads it with one byte changed.
func anyTypeAgrees(t *rapid.T) {
	goType := drawType(t, 3)
	plan := jsonplan.For(goType)
	if plan == nil {
		return
	}
	pointer := reflect.New(goType)
	drawValue(t, pointer.Elem())
	text := encodesAlike(t, plan, pointer)
	if text == nil {
		return
	}
	if !decodesAlike(t, plan, goType, text) && json.Unmarshal(text, reflect.New(goType).Interface(), options) == nil {
		t.Fatalf("%v declined its own text %q", goType, text)
	}
	at := rapid.IntRange(0, len(text)-1).Draw(t, "at")
	text[at] = rapid.SampledFrom([]byte("{}[]\",:\\-+.eE019 nF\x00\xc3")).Draw(t, "byte")
	decodesAlike(t, plan, goType, text)
}

func TestAnyTypeAgreesWithJSONv2(t *testing.T) {
	for range 30 {
		rapid.Check(t, anyTypeAgrees)
	}
}

func FuzzTypes(f *testing.F) { f.Fuzz(rapid.MakeFuzz(anyTypeAgrees)) }

func FuzzDecode(f *testing.F) {
	for _, text := range slices.Concat(orderTexts, flawedTexts) {
		f.Add([]byte(text))
	}
	goType := reflect.TypeFor[order]()
	plan := jsonplan.For(goType)
	f.Fuzz(func(t *testing.T, text []byte) { decodesAlike(t, plan, goType, text) })
}
