package avro

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

// Derive returns the schema for a Go type, as text and parsed. name, if not
// empty, names the outermost record. The names that nobody chose match any
// writer's.
func Derive(t reflect.Type, name string) (string, *Schema, error) {
	d := deriver{names: map[reflect.Type]string{}, taken: map[string]bool{}, sources: map[[2]string]goField{}, rootName: name}
	if t.Kind() == reflect.Pointer && t != decimalType {
		t = t.Elem() // A null travels beside the bytes.
	}
	node, err := d.derive(t, "", "Record", 0)
	if err != nil {
		return "", nil, err
	}
	text, err := json.Marshal(node, json.Deterministic(true))
	if err != nil {
		return "", nil, err
	}
	s, _, err := new(Parser).Parse(string(text))
	if err != nil {
		return "", nil, err
	}
	markDefaultUnit(s)
	return string(text), s, eachRecord(s, map[*Schema]bool{}, func(record *Schema) error {
		record.AnyName = name == "" || record != s
		for _, field := range record.Fields {
			source := d.sources[[2]string{shortName(record.Name), field.Name}]
			field.AnySpelling = !source.tagged
			if source.options == "" {
				markDefaultUnit(field.Schema)
			}
		}
		return nil
	})
}

// markDefaultUnit marks the timestamps that s is or holds, short of those in records.
func markDefaultUnit(s *Schema) {
	s.defaultUnit = logicalType(s) == timeType
	if s.Elem != nil {
		markDefaultUnit(s.Elem)
	}
	for _, branch := range s.Branches {
		markDefaultUnit(branch)
	}
}

// derivedType and derivedField fix the order of members. The text decides a
// schema's id, and so the bytes of keys: it must not change between releases.
type derivedType struct {
	Type      Kind           `json:"type"`
	Name      string         `json:"name,omitzero"`
	Fields    []derivedField `json:"fields,omitzero"`
	Items     any            `json:"items,omitzero"`
	Values    any            `json:"values,omitzero"`
	Size      *int           `json:"size,omitzero"`
	Logical   string         `json:"logicalType,omitzero"`
	Precision int            `json:"precision,omitzero"`
	Scale     int            `json:"scale,omitzero"`
}

type derivedField struct {
	Name    string         `json:"name"`
	Type    any            `json:"type"`
	Default jsontext.Value `json:"default,omitzero"`
}

type deriver struct {
	names map[reflect.Type]string
	taken map[string]bool
	// sources holds the Go field for each record's name and field's name.
	sources  map[[2]string]goField
	rootName string
}

var (
	decimalOption = regexp.MustCompile(`^decimal\((\d{1,4}),(\d{1,4})\)$`)
	notInName     = regexp.MustCompile(`[^A-Za-z0-9_]+`)
)

func (d *deriver) derive(t reflect.Type, option, fallbackName string, depth int) (any, error) {
	if depth > MaxDepth {
		return nil, fmt.Errorf("%s nests deeper than the limit of %d", t, MaxDepth)
	}
	switch kind := t.Kind(); {
	case t == timeType || t == decimalType || t == timeOfDayType && option != "":
		return deriveLogical(t, option)
	case kind == reflect.Pointer:
		elem, err := d.derive(t.Elem(), option, fallbackName, depth+1)
		return []any{Null, elem}, err
	case kind == reflect.Slice && !holdsBytes(t, kind):
		elem, err := d.derive(t.Elem(), option, fallbackName, depth+1)
		return derivedType{Type: Array, Items: elem}, err
	case kind == reflect.Map && t.Key().Kind() == reflect.String:
		elem, err := d.derive(t.Elem(), option, fallbackName, depth+1)
		return derivedType{Type: Map, Values: elem}, err
	case option != "":
		return nil, fmt.Errorf("the tag option %q does not apply to %s", option, t)
	case t == uuidType:
		return derivedType{Type: String, Logical: "uuid"}, nil
	case d.names[t] != "":
		return d.names[t], nil
	case t == durationType:
		return derivedType{Type: Fixed, Name: d.name(t, ""), Size: new(12), Logical: "duration"}, nil
	case holdsBytes(t, reflect.Array):
		return derivedType{Type: Fixed, Name: d.name(t, "Fixed"+strconv.Itoa(t.Len())), Size: new(t.Len())}, nil
	case kind == reflect.Struct:
		return d.record(t, fallbackName, depth)
	}
	for _, kind := range []Kind{Boolean, Long, Int, Float, Double, String, Bytes} {
		if fits(&Schema{Kind: kind}, t) {
			return kind, nil
		}
	}
	return nil, fmt.Errorf("no Avro type follows from the Go type %s: use int32 or int64 for an integer, and give a schema for an `any`", t)
}

func deriveLogical(t reflect.Type, option string) (any, error) {
	node := derivedType{Type: Long, Logical: option}
	switch digits := decimalOption.FindStringSubmatch(option); {
	case digits != nil:
		node = derivedType{Type: Bytes, Logical: "decimal"}
		node.Precision, _ = strconv.Atoi(digits[1])
		node.Scale, _ = strconv.Atoi(digits[2])
	case option == "big-decimal":
		node.Type = Bytes
	case option == "date" || option == "time-millis":
		node.Type = Int
	case option == "" && t == timeType:
		node.Logical = "timestamp-micros"
	}
	text, _ := json.Marshal(node)
	if s, err := Parse(string(text)); err != nil || logicalType(s) != t {
		return nil, fmt.Errorf("%s needs a logical type in its tag, such as decimal(12,2) or timestamp-millis, that suits it; "+
			"%q does not", t, option)
	}
	return node, nil
}

func (d *deriver) name(t reflect.Type, fallback string) string {
	// A generic type's name holds its arguments' import paths.
	base, _, _ := strings.Cut(t.Name(), "[")
	base = notInName.ReplaceAllString(cmp.Or(base, fallback), "_")
	if d.rootName != "" && len(d.names) == 0 {
		base = d.rootName
	}
	name := base
	for n := 2; d.taken[shortName(name)]; n++ {
		name = base + strconv.Itoa(n)
	}
	d.names[t] = name
	d.taken[shortName(name)] = true
	return name
}

func (d *deriver) record(t reflect.Type, fallbackName string, depth int) (any, error) {
	fields := goFields(t)
	if len(fields) == 0 && t.NumField() > 0 {
		return nil, fmt.Errorf("%s has no exported fields, so nothing of it would be stored", t)
	}
	node := derivedType{Type: Record, Name: d.name(t, fallbackName), Fields: []derivedField{}}
	for _, f := range fields {
		schema, err := d.derive(f.Type, f.options, f.Name, depth+1)
		if err != nil {
			return nil, inField(f.name, err)
		}
		d.sources[[2]string{shortName(node.Name), f.name}] = f
		text, hasDefault := f.Tag.Lookup("default")
		if f.Type == decimalType && text == "null" { // A *big.Rat is a pointer even where it is required.
			schema = []any{Null, schema}
		}
		field := derivedField{Name: f.name, Type: schema}
		union, nullable := schema.([]any)
		switch {
		case hasDefault && nullable && (text != "null" || union[1] == String):
			union[0], union[1] = union[1], union[0] // Older readers match a default to the first branch.
			field.Default, err = defaultJSON(union[0], text)
		case nullable:
			field.Default = jsontext.Value("null")
		case hasDefault:
			field.Default, err = defaultJSON(schema, text)
		}
		if err != nil {
			return nil, inField(f.name, err)
		}
		node.Fields = append(node.Fields, field)
	}
	return node, nil
}

func defaultJSON(schema any, text string) (jsontext.Value, error) {
	if kind, _ := schema.(Kind); kind == String {
		return json.Marshal(text)
	}
	if value := jsontext.Value(text); value.IsValid() {
		return value, nil
	}
	return nil, fmt.Errorf("the default %q is not JSON", text)
}
