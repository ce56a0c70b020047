package postgres

import (
	"encoding/hex"
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"
)

func encodeBool(buf []byte, v reflect.Value) ([]byte, error) {
	return strconv.AppendBool(buf, v.Bool()), nil
}

func encodeInt(buf []byte, v reflect.Value) ([]byte, error) {
	return strconv.AppendInt(buf, v.Int(), 10), nil
}

func encodeUint(buf []byte, v reflect.Value) ([]byte, error) {
	return strconv.AppendUint(buf, v.Uint(), 10), nil
}

// PostgreSQL would store these in a numeric column, and spoil every sum of it.
var errNotFinite = errors.New("a numeric column gets only finite numbers, and no NaN")

func floatEncoder(bits int, c columnType) encoder {
	return func(buf []byte, v reflect.Value) ([]byte, error) {
		f := v.Float()
		if (math.IsNaN(f) || math.IsInf(f, 0)) && c.is(pgtype.NumericOID) {
			return nil, errNotFinite
		}
		return strconv.AppendFloat(buf, f, 'g', -1, bits), nil
	}
}

func encodeRat(buf []byte, v reflect.Value) ([]byte, error) {
	number := v.Addr().Interface().(*big.Rat)
	digits, exact := number.FloatPrec()
	if !exact {
		return nil, errors.New("the fraction has no exact decimal form: round it first")
	}
	return append(buf, number.FloatString(digits)...), nil
}

func appendText(buf []byte, text string, c columnType) ([]byte, error) {
	switch {
	case strings.IndexByte(text, 0) >= 0:
		return nil, errors.New("the text has a NUL, which PostgreSQL cannot store: remove it, or use bytes and a bytea column")
	case !utf8.ValidString(text):
		return nil, errors.New("the text is not valid UTF-8: repair it, or use bytes and a bytea column")
	case c.oid == pgtype.NumericOID && strings.ContainsAny(text, "nN"): // NaN, Inf or Infinity
		return nil, errNotFinite
	case c.oid == pgtype.DateOID:
		// The server would read 01/02/2024 by its settings, and "today" by its clock.
		if _, err := time.Parse(time.DateOnly, text); err != nil {
			return nil, errors.New("the text is not a date of the form 2024-12-31")
		}
	}
	return append(buf, text...), nil
}

func hexEncoder(prefix string) encoder {
	return func(buf []byte, v reflect.Value) ([]byte, error) {
		if v.Kind() == reflect.Slice && v.IsNil() {
			return nil, errNull
		}
		return hex.AppendEncode(append(buf, prefix...), v.Bytes()), nil
	}
}

// jsonEncoder takes a string or a slice of bytes to be JSON already, and marshals all else as serde.JSON does.
func jsonEncoder(t reflect.Type) encoder {
	options := json.JoinOptions(json.Deterministic(true), jsonv1.FormatDurationAsNano(true))
	nilable := t.Kind() == reflect.Slice || t.Kind() == reflect.Map || t.Kind() == reflect.Interface
	rawBytes := t.Kind() == reflect.Slice && isBytes(t)
	return func(buf []byte, v reflect.Value) ([]byte, error) {
		switch {
		case nilable && v.IsNil():
			return nil, errNull
		case t.Kind() == reflect.String:
			return appendText(buf, v.String(), columnType{})
		case rawBytes:
			return appendText(buf, string(v.Bytes()), columnType{})
		}
		text, err := json.Marshal(v.Addr().Interface(), options)
		return append(buf, text...), err
	}
}

var errFinerThanColumn = errors.New("it is finer than the column, so different keys would share a row: truncate it first")

// timeEncoder writes a timestamp in UTC, and a date as it is in the time's own location.
func timeEncoder(c columnType, exact bool) encoder {
	switch c.oid {
	case pgtype.TimestamptzOID, pgtype.TimestampOID:
		return func(buf []byte, v reflect.Value) ([]byte, error) {
			t := v.Addr().Interface().(*time.Time).UTC()
			beyondMicros := time.Duration(t.Nanosecond() % 1000)
			if exact && beyondMicros != 0 {
				return nil, errFinerThanColumn
			}
			return appendTime(buf, t.Add(-beyondMicros), time.RFC3339Nano)
		}
	case pgtype.DateOID:
		return func(buf []byte, v reflect.Value) ([]byte, error) {
			t := *v.Addr().Interface().(*time.Time)
			if exact && t.Add(-time.Nanosecond).Day() == t.Day() { // Not every day starts at midnight.
				return nil, errFinerThanColumn
			}
			return appendTime(buf, t, time.DateOnly)
		}
	default:
		return nil
	}
}

func checkYear(year int) error {
	const first, last = -4712, 294276 // of PostgreSQL's timestamps
	if year < first || year > last {
		return fmt.Errorf("the year %d is out of PostgreSQL's range", year)
	}
	return nil
}

// appendTime takes a layout that starts with the year.
func appendTime(buf []byte, t time.Time, layout string) ([]byte, error) {
	year := t.Year()
	if err := checkYear(year); err != nil {
		return nil, err
	}
	if year >= 1 {
		return t.AppendFormat(buf, layout), nil
	}
	buf = fmt.Appendf(buf, "%04d", 1-year) // Go's year 0 is 1 BC.
	return append(t.AppendFormat(buf, strings.TrimPrefix(layout, "2006")), " BC"...), nil
}

func durationEncoder(exact bool) encoder {
	return func(buf []byte, v reflect.Value) ([]byte, error) {
		d := time.Duration(v.Int())
		if exact && d%time.Microsecond != 0 {
			return nil, errFinerThanColumn
		}
		// Before version 15, each field of an interval's text must fit in 32 bits.
		return fmt.Appendf(buf, "%+d hours %+d seconds %+d microseconds",
			int64(d/time.Hour), int64(d%time.Hour/time.Second), (d % time.Second).Microseconds()), nil
	}
}
