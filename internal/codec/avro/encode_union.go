package avro

import (
	"fmt"
	"reflect"
	"slices"
)

// chooseFunc picks the branch of a union that v holds, and the value to write
// there. It returns noBranch for null.
type chooseFunc func(v reflect.Value) (branch int, value reflect.Value, err error)

const noBranch = -1

func (c encoders) union(s *Schema, t reflect.Type) (encodeFunc, error) {
	if t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Pointer {
		return nil, misfit(s, t)
	}
	types, choose, err := unionShape(s, t)
	if err != nil {
		return nil, err
	}
	branches := make([]encodeFunc, len(types))
	for i, branch := range s.Branches {
		if branch.Kind == Null {
			continue
		}
		branches[i], err = c.compile(branch, types[i])
		if err != nil {
			return nil, err
		}
	}
	null := s.NullBranch()
	return func(w *writer, v reflect.Value) error {
		i, value, err := choose(v)
		switch {
		case err != nil:
			return err
		case i != noBranch && i != null:
			w.count(i)
			return branches[i](w, value)
		case null < 0:
			return notNullable(s)
		}
		w.count(null)
		return nil
	}, nil
}

// unionShape returns the Go type of each branch of s within t, and how to tell
// which one a value holds.
func unionShape(s *Schema, t reflect.Type) ([]reflect.Type, chooseFunc, error) {
	sole := s.SoleBranch()
	switch {
	case sole >= 0 && (s.NullBranch() < 0 || isAny(t) || t.Kind() == reflect.Pointer):
		return slices.Repeat([]reflect.Type{t}, len(s.Branches)), func(v reflect.Value) (int, reflect.Value, error) {
			if isNil(v) {
				return noBranch, v, nil
			}
			return sole, v, nil
		}, nil
	case sole >= 0:
	case isAny(t):
		return slices.Repeat([]reflect.Type{anyType}, len(s.Branches)), chooseByLabel(s), nil
	case t.Kind() == reflect.Struct && t != timeType && t != ratType:
		return chooseByField(s, t)
	}
	return nil, nil, misfit(s, t)
}

func isNil(v reflect.Value) bool {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

func chooseByLabel(s *Schema) chooseFunc {
	return func(v reflect.Value) (int, reflect.Value, error) {
		if v.IsNil() {
			return noBranch, v, nil
		}
		if object, _ := v.Interface().(map[string]any); len(object) == 1 {
			for i, branch := range s.Branches {
				if value, ok := object[branch.Label()]; ok {
					return i, reflect.ValueOf(&value).Elem(), nil
				}
			}
		}
		return 0, v, fmt.Errorf("a value of %s is a map[string]any with one entry, keyed by its branch", s)
	}
}

func chooseByField(s *Schema, t reflect.Type) ([]reflect.Type, chooseFunc, error) {
	paired, err := pair(s, t)
	if err != nil {
		return nil, nil, err
	}
	types := make([]reflect.Type, len(paired))
	for i, branch := range s.Branches {
		switch {
		case branch.Kind == Null && paired[i] != nil:
			return nil, nil, fmt.Errorf("remove the Go field %s.%s: a union is null when no field is set", t, paired[i].Name)
		case branch.Kind == Null:
		case paired[i] == nil || paired[i].Type.Kind() != reflect.Pointer:
			return nil, nil, fmt.Errorf("%s needs a pointer field tagged `avro:%q` for that branch of %s", t, branch.Label(), s)
		default:
			types[i] = paired[i].Type
		}
	}
	return types, func(v reflect.Value) (chosen int, value reflect.Value, err error) {
		chosen = noBranch
		for i, field := range paired {
			if field == nil || v.FieldByIndex(field.Index).IsNil() {
				continue
			}
			if chosen != noBranch {
				return 0, v, fmt.Errorf("both %s and %s are set, but a union holds one value", paired[chosen].Name, field.Name)
			}
			value = v.FieldByIndex(field.Index)
			chosen = i
		}
		return chosen, value, nil
	}, nil
}
