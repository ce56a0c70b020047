package avro

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strings"
	"time"
	"uuid"

	"github.com/millrace/millrace/internal/codec/connect"
)

// Duration is Avro's duration. Its parts are independent, since months and days
// have no fixed length.
type Duration struct {
	Months, Days, Milliseconds uint32
}

var (
	timeType      = reflect.TypeFor[time.Time]()
	timeOfDayType = reflect.TypeFor[time.Duration]()
	ratType       = reflect.TypeFor[big.Rat]()
	decimalType   = reflect.TypeFor[*big.Rat]()
	uuidType      = reflect.TypeFor[uuid.UUID]()
	durationType  = reflect.TypeFor[Duration]()
)

const secondsPerDay = 24 * 60 * 60

// logicalType is the Go type of the logical type of s, or nil.
func logicalType(s *Schema) reflect.Type {
	switch s.Logical {
	case "":
		return nil
	case "decimal", "big-decimal":
		return decimalType
	case "uuid":
		return uuidType
	case "duration":
		return durationType
	case "time-millis", "time-micros":
		return timeOfDayType
	}
	return timeType
}

func isLocal(s *Schema) bool { return strings.HasPrefix(s.Logical, "local-") }

func encodeAs[T any](encode func(*writer, T) error) encodeFunc {
	return func(w *writer, v reflect.Value) error {
		value, _ := reflect.TypeAssert[T](v)
		return encode(w, value)
	}
}

func decodeAs[T any](decode func(*reader) (T, error)) decodeFunc {
	return func(in *reader, v reflect.Value) (err error) {
		target, _ := reflect.TypeAssert[*T](v.Addr())
		*target, err = decode(in)
		return err
	}
}

func logicalEncoder(s *Schema) encodeFunc {
	switch logicalType(s) {
	case decimalType:
		return encodeAs(func(w *writer, d *big.Rat) error { return writeDecimal(w, s, d) })
	case uuidType:
		return encodeAs(func(w *writer, id uuid.UUID) error {
			if s.Kind == Fixed {
				return w.blob(s, id[:])
			}
			return w.scalar(stringCodec, id.String())
		})
	case durationType:
		return encodeAs(func(w *writer, d Duration) error {
			for _, part := range []uint32{d.Months, d.Days, d.Milliseconds} {
				w.buf = binary.LittleEndian.AppendUint32(w.buf, part)
			}
			return nil
		})
	case timeOfDayType:
		return encodeAs(func(w *writer, d time.Duration) error {
			if err := checkTimeOfDay(d); err != nil {
				return err
			}
			return w.integer(s.Kind, int64(d/meaningOf(s).Unit))
		})
	}
	return encodeAs(timeWriter(s, meaningOf(s).Unit))
}

func checkTimeOfDay(d time.Duration) error {
	if d < 0 || d >= 24*time.Hour {
		return fmt.Errorf("%v is not a time of day", d)
	}
	return nil
}

func timeWriter(s *Schema, unit time.Duration) func(*writer, time.Time) error {
	isDate, step := unit == connect.Day, min(unit, time.Second)
	wallClock, perSecond := isDate || isLocal(s), int64(time.Second/step)
	first, last := instant(math.MinInt64, step), instant(math.MaxInt64, step).Add(step-1)
	if isDate {
		first = time.Unix(math.MinInt32*secondsPerDay, 0)
		last = time.Unix((math.MaxInt32+1)*secondsPerDay, -1)
	}
	return func(w *writer, t time.Time) error {
		if wallClock {
			_, offset := t.Zone()
			t = t.Add(time.Duration(offset) * time.Second)
		}
		switch {
		case t.Before(first) || t.After(last):
			return fmt.Errorf("%v is outside the range of %s", t.UTC(), cmp.Or(s.Logical, s.statedName))
		case isDate: // Counted from the first day, so that division rounds down.
			return w.integer(Int, (t.Unix()-first.Unix())/secondsPerDay+math.MinInt32)
		}
		return w.integer(s.Kind, t.Unix()*perSecond+int64(t.Nanosecond())/int64(step))
	}
}

func instant(n int64, step time.Duration) time.Time {
	perSecond := int64(time.Second / step)
	return time.Unix(n/perSecond, n%perSecond*int64(step)).UTC()
}

// convertingDecoder reads into t, a type such as time.Time that needs to know what
// the data means. The writer's word counts, so a change from millis to micros keeps
// the value. The reader's counts only where the writer says nothing.
func convertingDecoder(w, r *Schema, t reflect.Type) decodeFunc {
	needsUnit := t != uuidType && t != durationType
	switch {
	case t == statedType(w):
		return statedDecoder(w, w.stated)
	case t == logicalType(w) && (r.Logical == "" || isLocal(w) == isLocal(r)):
		return logicalDecoder(w, w)
	case w.Logical != "" || w.stated.Kind != 0:
		return failing(unreadable(w, r))
	case t == decimalType && w.Kind == String: // Debezium's decimal.handling.mode=string.
		return fromText(w, connect.ParseDecimal)
	case needsUnit && w.unparsed != nil:
		return failing(fmt.Errorf("the writer's %s cannot be read into a %s, since %w: read it as a %s", w, t, w.unparsed, NaturalType(w)))
	case r.defaultUnit:
		return failing(fmt.Errorf("the writer's %s does not say which unit it counts: "+
			"name the unit in the field's tag, as in `avro:\",timestamp-millis\"`, or read it as an int64", w))
	case r.Logical != "":
		return logicalDecoder(w, r)
	case !carries(w, r.stated.Kind):
		return failing(unreadable(w, r))
	}
	return statedDecoder(w, r.stated)
}

// logicalDecoder reads data that is written as w, and has the logical type of meaning.
func logicalDecoder(w, meaning *Schema) decodeFunc {
	step := meaningOf(meaning).Unit
	switch logicalType(meaning) {
	case decimalType:
		return fromBlob(w, func(data []byte) (*big.Rat, error) { return readDecimal(meaning, data) })
	case uuidType:
		return fromBlob(w, func(data []byte) (uuid.UUID, error) { return readUUID(w, data) })
	case durationType:
		return fromBlob(w, func(data []byte) (Duration, error) {
			part := binary.LittleEndian.Uint32
			return Duration{part(data), part(data[4:]), part(data[8:])}, nil
		})
	case timeOfDayType:
		return decodeAs(func(in *reader) (time.Duration, error) {
			n, err := in.integer(w.Kind)
			if n < 0 || n >= int64(24*time.Hour/step) {
				return 0, fmt.Errorf("%d is not a time of day in %s", n, meaning.Logical)
			}
			return time.Duration(n) * step, err
		})
	}
	return fromInteger(w, meaningOf(meaning).Time)
}

func fromBlob[T any](w *Schema, convert func([]byte) (T, error)) decodeFunc {
	return decodeAs(func(in *reader) (value T, err error) {
		data, err := in.blob(w)
		if err != nil {
			return value, err
		}
		return convert(data)
	})
}

func readUUID(w *Schema, data []byte) (uuid.UUID, error) {
	if w.Kind == Fixed {
		return uuid.UUID(data), nil
	}
	id, err := uuid.Parse(string(data))
	if err != nil {
		return id, fmt.Errorf("%.80q is not a UUID", data)
	}
	return id, nil
}
