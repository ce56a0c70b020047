// Package connect knows the named types of Kafka Connect and Debezium, which give
// a plain number, string or byte array its meaning. The Avro and JSON readers use
// it, so that a column has the same value in both formats.
package connect

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// MaxDigits bounds a decimal's digits and its scale.
const MaxDigits = 1000

// Kind says what a value means, and how it is written.
type Kind int

// The kinds. The zero Kind stands for a name that gives a value no meaning.
const (
	// Timestamp counts units since 1970.
	Timestamp Kind = iota + 1
	// Span counts units. It serves for times of day too, since MySQL's run from -838 to 838 hours.
	Span
	// TimestampText, DateText and TimeText are ISO 8601, each with an offset.
	TimestampText
	DateText
	TimeText
	// Decimal is an integer in two's complement, whose scale the schema gives.
	Decimal
	// VariableDecimal is a record of a scale and such an integer.
	VariableDecimal
	// UUID is the text of one.
	UUID
)

// Day is the unit of a date.
const Day = 24 * time.Hour

// Type is the meaning of a value.
type Type struct {
	Kind  Kind
	Unit  time.Duration
	Scale int
}

var types = map[string]Type{
	"org.apache.kafka.connect.data.Date":      {Kind: Timestamp, Unit: Day},
	"org.apache.kafka.connect.data.Timestamp": {Kind: Timestamp, Unit: time.Millisecond},
	"org.apache.kafka.connect.data.Time":      {Kind: Span, Unit: time.Millisecond},
	"org.apache.kafka.connect.data.Decimal":   {Kind: Decimal},
	"io.debezium.time.Date":                   {Kind: Timestamp, Unit: Day},
	"io.debezium.time.Timestamp":              {Kind: Timestamp, Unit: time.Millisecond},
	"io.debezium.time.MicroTimestamp":         {Kind: Timestamp, Unit: time.Microsecond},
	"io.debezium.time.NanoTimestamp":          {Kind: Timestamp, Unit: time.Nanosecond},
	"io.debezium.time.Time":                   {Kind: Span, Unit: time.Millisecond},
	"io.debezium.time.MicroTime":              {Kind: Span, Unit: time.Microsecond},
	"io.debezium.time.NanoTime":               {Kind: Span, Unit: time.Nanosecond},
	"io.debezium.time.MicroDuration":          {Kind: Span, Unit: time.Microsecond},
	"io.debezium.time.NanoDuration":           {Kind: Span, Unit: time.Nanosecond},
	"io.debezium.time.ZonedTimestamp":         {Kind: TimestampText},
	"io.debezium.time.IsoTimestamp":           {Kind: TimestampText},
	"io.debezium.time.IsoDate":                {Kind: DateText},
	"io.debezium.time.ZonedTime":              {Kind: TimeText},
	"io.debezium.time.IsoTime":                {Kind: TimeText},
	"io.debezium.data.VariableScaleDecimal":   {Kind: VariableDecimal},
	"io.debezium.data.Uuid":                   {Kind: UUID},
}

// Lookup returns the type with a name and the parameter "scale". It fails for a
// name that does give a unit or a scale, but none that can be used.
func Lookup(name, scale string) (Type, error) {
	t, known := types[name]
	if !known && strings.HasPrefix(name, "io.debezium.time.") {
		return Type{}, fmt.Errorf("%.80s has no known unit", name)
	}
	if t.Kind == Decimal {
		return DecimalOf(scale)
	}
	return t, nil
}

// DecimalOf returns the decimal type of a scale. Oracle's may be negative.
func DecimalOf(scale string) (Type, error) {
	places, err := strconv.Atoi(scale)
	if err != nil || places > MaxDigits || places < -MaxDigits {
		return Type{}, fmt.Errorf("the decimal's scale %.20q is not a whole number between -%d and %[2]d", scale, MaxDigits)
	}
	return Type{Kind: Decimal, Scale: places}, nil
}

// Time returns the instant of a Timestamp, in UTC.
func (t Type) Time(count int64) (time.Time, error) {
	if t.Unit != Day {
		perSecond := int64(time.Second / t.Unit)
		return time.Unix(count/perSecond, count%perSecond*int64(t.Unit)).UTC(), nil
	}
	if count < math.MinInt32 || count > math.MaxInt32 {
		return time.Time{}, fmt.Errorf("%d is not a date's count of days", count)
	}
	return time.Unix(count*int64(Day/time.Second), 0).UTC(), nil
}

// Duration returns the length of a Span.
func (t Type) Duration(count int64) (time.Duration, error) {
	length := time.Duration(count) * t.Unit
	if int64(length/t.Unit) != count {
		return 0, fmt.Errorf("%d times %v does not fit a time.Duration: read it as an int64", count, t.Unit)
	}
	return length, nil
}

// Layout is the layout of a kind that is written as text.
func (t Type) Layout() string {
	switch t.Kind {
	case DateText:
		return "2006-01-02Z07:00"
	case TimeText:
		return "15:04:05.999999999Z07:00"
	}
	return time.RFC3339Nano
}

// ParseTime reads a TimestampText or a DateText, and gives it in UTC.
func (t Type) ParseTime(text string) (time.Time, error) {
	at, err := time.Parse(t.Layout(), text)
	if err != nil { // PostgreSQL's "infinity", for one.
		return at, fmt.Errorf("%.80q is not a time like %s: read it as a string", text, t.Layout())
	}
	if t.Kind == DateText {
		return time.Date(at.Year(), at.Month(), at.Day(), 0, 0, 0, 0, time.UTC), nil
	}
	return at.UTC(), nil
}

// ParseTimeOfDay reads a TimeText as the time since midnight in UTC.
func (t Type) ParseTimeOfDay(text string) (time.Duration, error) {
	at, err := t.ParseTime(text)
	return at.Sub(time.Date(at.Year(), at.Month(), at.Day(), 0, 0, 0, 0, time.UTC)), err
}

// MaxBits holds any number of MaxDigits digits.
const MaxBits = MaxDigits*3322/1000 + 1

// ErrHugeDecimal is the error for a decimal past [MaxDigits].
var ErrHugeDecimal = fmt.Errorf("a decimal's digits or scale are over the limit of %d", MaxDigits)

// PowerOfTen returns 10 to the power of n.
func PowerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// ReadDecimal returns the value of an integer in two's complement with a scale.
func ReadDecimal(data []byte, scale int64) (*big.Rat, error) {
	unscaled := new(big.Int).SetBytes(data)
	if len(data) > 0 && data[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), 8*uint(len(data))))
	}
	if unscaled.BitLen() > MaxBits || scale > MaxDigits || scale < -MaxDigits {
		return nil, ErrHugeDecimal
	}
	if scale < 0 {
		return new(big.Rat).SetInt(unscaled.Mul(unscaled, PowerOfTen(int(-scale)))), nil
	}
	return new(big.Rat).SetFrac(unscaled, PowerOfTen(int(scale))), nil
}

// decimalText bounds the digits and the exponent, since big.Rat computes exactly.
var decimalText = regexp.MustCompile(`^[+-]?\d{1,1000}(\.\d{1,1000})?([eE][+-]?\d{1,3})?$`)

// ParseDecimal reads a decimal that is written as text, such as 12.34.
func ParseDecimal(text string) (*big.Rat, error) {
	if decimalText.MatchString(text) {
		if value, ok := new(big.Rat).SetString(text); ok {
			return value, nil
		}
	}
	return nil, fmt.Errorf("%.80q is not a decimal number of at most %d digits: read it as a string", text, MaxDigits)
}
