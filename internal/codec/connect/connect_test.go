package connect

import (
	"math"
	"math/big"
	"strings"
	"testing"
	"time"
)

func TestLookupTellsNoMeaningFromOneThatCannotBeUsed(t *testing.T) {
	if got, err := Lookup("io.debezium.data.Json", ""); got != (Type{}) || err != nil {
		t.Errorf("a name with no unit gave %v, %v", got, err)
	}
	for name, scale := range map[string]string{"io.debezium.time.Interval": "", "org.apache.kafka.connect.data.Decimal": "1001"} {
		if got, err := Lookup(name, scale); err == nil {
			t.Errorf("%s with the scale %q gave %v", name, scale, got)
		}
	}
}

func TestCountsThatDoNotFitAreErrors(t *testing.T) {
	if got, err := (Type{Kind: Timestamp, Unit: Day}).Time(math.MaxInt64); err == nil {
		t.Errorf("the date is %v", got)
	}
	if got, err := (Type{Kind: Span, Unit: time.Millisecond}).Duration(math.MinInt64); err == nil {
		t.Errorf("the span is %v", got)
	}
}

func TestDecimalsAreExactAndBounded(t *testing.T) {
	if got, err := ReadDecimal([]byte{0xff, 0x85}, 2); err != nil || got.Cmp(big.NewRat(-123, 100)) != 0 {
		t.Errorf("got %v, %v; want -1.23", got, err)
	}
	if got, err := ParseDecimal("1.5E+3"); err != nil || got.Cmp(big.NewRat(1500, 1)) != 0 {
		t.Errorf("got %v, %v; want 1500", got, err)
	}
	for _, text := range []string{"", "1e999999", "0x10", "1/3", strings.Repeat("9", MaxDigits+1)} {
		if _, err := ParseDecimal(text); err == nil {
			t.Errorf("%.20q was taken", text)
		}
	}
}
