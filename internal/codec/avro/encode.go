package avro

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
)

type encodeFunc func(w *writer, v reflect.Value) error

// Encoder writes values of one Go type under one schema. Equal values give
// equal bytes. It is safe for concurrent use.
type Encoder struct {
	encode  encodeFunc
	writers sync.Pool
}

// NewEncoder binds t to s, or names the field that does not fit. With
// fillDefaults, a struct may lack fields that have a default.
func NewEncoder(s *Schema, t reflect.Type, fillDefaults bool) (*Encoder, error) {
	c := encoders{fillDefaults: fillDefaults, known: map[binding]*encodeFunc{}, dynamic: new(sync.Map)}
	encode, err := c.compile(s, t)
	if err != nil {
		return nil, err
	}
	return &Encoder{encode: encode, writers: sync.Pool{New: func() any { return new(writer) }}}, nil
}

// Append appends v, which has the encoder's type, to dst.
func (e *Encoder) Append(dst []byte, v reflect.Value) ([]byte, error) {
	w, _ := e.writers.Get().(*writer)
	w.buf = dst
	err := e.encode(w, v)
	data, items := w.buf, w.items
	*w = writer{}
	e.writers.Put(w)
	switch {
	case err != nil:
		return dst, err
	case items > maxItems(len(data)-len(dst)):
		return dst, errTooMany
	}
	return data, nil
}

type binding struct {
	schema *Schema
	goType reflect.Type
}

type encoders struct {
	fillDefaults bool
	// inAny says that the value is read back as its [NaturalType], whatever its type is now.
	inAny bool
	// known holds the records compiled so far, which ends recursion.
	known map[binding]*encodeFunc
	// dynamic holds an encodeFunc for each type met inside an `any`.
	dynamic *sync.Map
}

func (c encoders) compile(s *Schema, t reflect.Type) (encodeFunc, error) {
	switch {
	case s.Kind == Union:
		return c.union(s, t)
	case isAny(t):
		return c.anyValue(s), nil
	case t == logicalType(s):
		return logicalEncoder(s), nil
	case t == statedType(s):
		return statedEncoder(s), nil
	case t == timeOfDayType && s.wide && !c.inAny:
		return leafEncoder(&Schema{Kind: Long}, t), nil
	case t.Kind() == reflect.Pointer && t.Elem().Kind() != reflect.Pointer:
		elem, err := c.compile(s, t.Elem())
		return func(w *writer, v reflect.Value) error {
			if v.IsNil() {
				return notNullable(s)
			}
			return elem(w, v.Elem())
		}, err
	case !fits(s, t):
		return nil, misfit(s, t)
	case s.Kind == Record:
		return c.record(s, t)
	case s.Kind == Array:
		return c.array(s, t)
	case s.Kind == Map:
		return c.stringMap(s, t)
	}
	return leafEncoder(s, t), nil
}

func notNullable(s *Schema) error { return fmt.Errorf("the value is nil, but %s is not nullable", s) }

func (c encoders) anyValue(s *Schema) encodeFunc {
	return func(w *writer, v reflect.Value) error {
		if v.IsNil() {
			if s.Kind == Null {
				return nil
			}
			return notNullable(s)
		}
		key := binding{s, v.Elem().Type()}
		cached, _ := c.dynamic.Load(key)
		encode, ok := cached.(encodeFunc)
		if !ok {
			fresh := encoders{fillDefaults: c.fillDefaults, inAny: true, known: map[binding]*encodeFunc{}, dynamic: c.dynamic}
			var err error
			encode, err = fresh.compile(s, key.goType)
			if err != nil {
				return err
			}
			c.dynamic.Store(key, encode)
		}
		return encode(w, v.Elem())
	}
}

func leafEncoder(s *Schema, t reflect.Type) encodeFunc {
	switch s.Kind {
	case Null:
		return func(*writer, reflect.Value) error { return nil }
	case Boolean:
		return func(w *writer, v reflect.Value) error { return w.scalar(booleanCodec, v.Bool()) }
	case Int:
		return func(w *writer, v reflect.Value) error { return w.integer(Int, v.Int()) }
	case Long:
		return func(w *writer, v reflect.Value) error { return w.scalar(longCodec, v.Int()) }
	case Float:
		return func(w *writer, v reflect.Value) error { return w.scalar(floatCodec, float32(v.Float())) }
	case Double:
		return func(w *writer, v reflect.Value) error { return w.scalar(doubleCodec, v.Float()) }
	case String:
		return func(w *writer, v reflect.Value) error {
			w.text(v.String())
			return nil
		}
	case Enum:
		return func(w *writer, v reflect.Value) error {
			index := slices.Index(s.Symbols, v.String())
			if index < 0 {
				return fmt.Errorf("%.80q is not a symbol of %s", v.String(), s)
			}
			w.count(index)
			return nil
		}
	}
	if t.Kind() == reflect.Array {
		return func(w *writer, v reflect.Value) error {
			for i := range s.Size {
				w.buf = append(w.buf, byte(v.Index(i).Uint()))
			}
			return nil
		}
	}
	return func(w *writer, v reflect.Value) error { return w.blob(s, v.Bytes()) }
}

func (c encoders) record(s *Schema, t reflect.Type) (encodeFunc, error) {
	if slot := c.known[binding{s, t}]; slot != nil {
		return func(w *writer, v reflect.Value) error { return (*slot)(w, v) }, nil
	}
	var encode encodeFunc
	c.known[binding{s, t}] = &encode
	compileFields := c.structFields
	if isObject(t) {
		compileFields = c.objectFields
	}
	fields, err := compileFields(s, t)
	if err != nil {
		return nil, err
	}
	encode = func(w *writer, v reflect.Value) error {
		if err := w.enter(len(fields)); err != nil {
			return err
		}
		if v.Kind() == reflect.Map {
			if err := checkKeys(s, v); err != nil {
				return err
			}
		}
		for i, field := range fields {
			if err := field(w, v); err != nil {
				return inField(s.Fields[i].Name, err)
			}
		}
		w.depth--
		return nil
	}
	return encode, nil
}

// structFields returns, for each field of s, a function of the whole struct.
func (c encoders) structFields(s *Schema, t reflect.Type) ([]encodeFunc, error) {
	paired, err := pair(s, t)
	if err != nil {
		return nil, err
	}
	fields := make([]encodeFunc, len(paired))
	for i, field := range s.Fields {
		if paired[i] == nil {
			if !c.fillDefaults || !field.HasDefault {
				return nil, inField(field.Name,
					fmt.Errorf("%s has no Go field for it: add one tagged `avro:%q`, or leave it out of the schema", t, field.Name))
			}
			fields[i] = defaultEncoder(field)
			continue
		}
		encode, err := c.compile(field.Schema, paired[i].Type)
		if err != nil {
			return nil, inField(field.Name, err)
		}
		fields[i] = fromField(paired[i].Index, encode)
	}
	return fields, nil
}

func fromField(index []int, encode encodeFunc) encodeFunc {
	if i := index[0]; len(index) == 1 {
		return func(w *writer, v reflect.Value) error { return encode(w, v.Field(i)) }
	}
	return func(w *writer, v reflect.Value) error { return encode(w, v.FieldByIndex(index)) }
}

func (c encoders) objectFields(s *Schema, _ reflect.Type) ([]encodeFunc, error) {
	fields := make([]encodeFunc, len(s.Fields))
	for i, field := range s.Fields {
		encode, err := c.compile(field.Schema, anyType)
		if err != nil {
			return nil, inField(field.Name, err)
		}
		key, absent := reflect.ValueOf(field.Name), defaultEncoder(field)
		fields[i] = func(w *writer, v reflect.Value) error {
			if value := v.MapIndex(key); value.IsValid() {
				return encode(w, value)
			}
			return absent(w, v)
		}
	}
	return fields, nil
}

func checkKeys(s *Schema, object reflect.Value) error {
	entries, _ := reflect.TypeAssert[map[string]any](object.Convert(objectType))
	for key := range entries {
		if !slices.ContainsFunc(s.Fields, func(f *Field) bool { return f.Name == key }) {
			return fmt.Errorf("%s has no field %.80q", s, key)
		}
	}
	return nil
}

func defaultEncoder(field *Field) encodeFunc {
	encoded := sync.OnceValues(field.defaultBytes)
	return func(w *writer, _ reflect.Value) error {
		if !field.HasDefault {
			return fmt.Errorf("the map has no %q, and the schema gives no default", field.Name)
		}
		data, err := encoded()
		if err != nil {
			return err
		}
		// The default counts towards the limits like any other value.
		r := newReader(data)
		r.depth = w.depth
		err = r.skip(field.Schema)
		w.items += maxItems(len(data)) - r.itemsLeft
		w.buf = append(w.buf, data...)
		return err
	}
}

func (c encoders) array(s *Schema, t reflect.Type) (encodeFunc, error) {
	item, err := c.compile(s.Elem, t.Elem())
	return func(w *writer, v reflect.Value) error {
		if err := w.enter(v.Len()); err != nil {
			return err
		}
		w.openBlock(v.Len())
		for i := range v.Len() {
			if err := item(w, v.Index(i)); err != nil {
				return err
			}
		}
		w.count(0)
		w.depth--
		return nil
	}, err
}
