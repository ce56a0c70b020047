package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace/millrace/streams"
)

// The places of the fields of any streams.Record.
var (
	recordKey       = recordField("Key")
	recordValue     = recordField("Value")
	recordTime      = recordField("Time")
	recordNullKey   = recordField("NullKey")
	recordNullValue = recordField("NullValue")
)

func recordField(name string) int {
	f, _ := reflect.TypeFor[streams.Record[int, int]]().FieldByName(name)
	return f.Index[0]
}

// field is a part of a record that goes to one column.
type field struct {
	// label names it in errors, as in Value.Total.
	label string
	// columnName is the name that its column is looked for by.
	columnName string
	// path leads from the streams.Record to the field, through any pointers.
	path []int
	typ  reflect.Type
	// standsForWindow marks the start of a window whose end is not written.
	standsForWindow bool
}

func wholeField(record reflect.Type, index int, columnName string) field {
	f := record.Field(index)
	return field{label: f.Name, columnName: columnName, path: []int{index}, typ: f.Type}
}

func (f field) inKey() bool { return f.path[0] == recordKey }

// in returns the field of a record, or false if the key is null or a pointer on the way is nil.
func (f field) in(record reflect.Value) (reflect.Value, bool) {
	if f.inKey() && record.Field(recordNullKey).Bool() {
		return reflect.Value{}, false
	}
	v := record
	for _, index := range f.path {
		for v.Kind() == reflect.Pointer {
			if v.IsNil() {
				return v, false
			}
			v = v.Elem()
		}
		v = v.Field(index)
	}
	return v, true
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// hasFields reports whether a type is a struct of several values, and not one value such as a time or a decimal.
func hasFields(t reflect.Type) bool {
	t = indirect(t)
	pointer := reflect.PointerTo(t)
	return t.Kind() == reflect.Struct && !pointer.Implements(valuerType) && !pointer.Implements(textMarshalerType)
}

// maxNesting ends the walk of a type that holds itself.
const maxNesting = 16

// members lists a struct's fields, and those of the structs that it embeds. In a key it opens all structs.
// It also lists the labels of those that it leaves out.
func (f field) members() (members []field, omitted []string, err error) {
	if len(f.path) > maxNesting {
		return nil, nil, fmt.Errorf("the type %v holds itself, so it cannot be spread over columns", f.typ)
	}
	t := indirect(f.typ)
	_, isMessage := reflect.PointerTo(t).MethodByName("ProtoReflect") // its unexported fields hold no data
	for member := range t.Fields() {
		tag, _, _ := strings.Cut(member.Tag.Get("db"), ",")
		inner := field{
			label: f.label + "." + member.Name, columnName: cmp.Or(tag, member.Name),
			path: slices.Concat(f.path, member.Index), typ: member.Type,
		}
		switch {
		case member.Name == "_" || isMessage && !member.IsExported():
		case tag == "" && hasFields(member.Type) && (member.Anonymous || f.inKey() && member.IsExported()):
			more, moreOmitted, err := inner.members()
			if err != nil {
				return nil, nil, err
			}
			members = append(members, more...)
			omitted = append(omitted, moreOmitted...)
		case tag == "-" || !member.IsExported():
			omitted = append(omitted, inner.label)
		default:
			members = append(members, inner)
		}
	}
	return members, omitted, nil
}

// keyFields lists the key's fields. If the key identifies a row, none may be left out.
func keyFields(record reflect.Type, names []string, identifiesRow bool) ([]field, error) {
	key := wholeField(record, recordKey, "")
	fields := []field{key}
	if hasFields(key.typ) {
		var omitted []string
		var err error
		fields, omitted, err = key.members()
		if err != nil {
			return nil, err
		}
		if identifiesRow && len(omitted) > 0 {
			return nil, fmt.Errorf("%s would go to no column, so different keys would share a row: "+
				"export it, with no `db:\"-\"`", omitted[0])
		}
	} else if len(names) == 0 {
		return nil, fmt.Errorf("the key, of type %v, has no column: name one with postgres.KeyColumns", key.typ)
	}
	if len(fields) == 0 {
		return nil, errors.New("the key has no exported fields")
	}
	if len(names) == 0 {
		return fields, nil
	}
	if isWindowed(key.typ) && len(names) == len(fields)-1 {
		fields = fields[:len(names)]
		fields[len(fields)-1].standsForWindow = true
	}
	if len(names) != len(fields) {
		return nil, fmt.Errorf("postgres.KeyColumns names %d columns, but the key, of type %v, has %d fields: name one for each, "+
			"or group the stream by the table's key", len(names), key.typ, len(fields))
	}
	for i, name := range names {
		fields[i].columnName = name
	}
	return fields, nil
}

func isWindowed(t reflect.Type) bool {
	return t.PkgPath() == reflect.TypeFor[streams.Windowed[int]]().PkgPath() && strings.HasPrefix(t.Name(), "Windowed[")
}

func valueFields(record reflect.Type, columnName string) ([]field, error) {
	value := wholeField(record, recordValue, columnName)
	if columnName != "" {
		return []field{value}, nil
	}
	if !hasFields(value.typ) {
		return nil, fmt.Errorf("the value, of type %v, has no column: name one with postgres.ValueColumn", value.typ)
	}
	fields, omitted, err := value.members()
	if err == nil && len(fields) == 0 && len(omitted) > 0 {
		return nil, fmt.Errorf("no field of the value, of type %v, would be written: export those that have columns", value.typ)
	}
	return fields, err
}
