package avro

import (
	"encoding/binary"
	"fmt"
	"math/big"

	"github.com/millrace/millrace/internal/codec/connect"
)

// writeDecimal never rounds: a value that does not fit is an error.
func writeDecimal(w *writer, s *Schema, d *big.Rat) error {
	if d == nil {
		return notNullable(s)
	}
	places, exact := d.FloatPrec()
	meaning := meaningOf(s)
	scale := meaning.Scale
	if meaning.Kind != connect.Decimal { // Each value has its own.
		scale = places
	}
	precision := connect.MaxDigits
	if s.Logical == "decimal" {
		precision = min(s.Precision, precision)
	}
	if scale > connect.MaxDigits || s.Size > connect.MaxBits {
		return connect.ErrHugeDecimal
	}
	unscaled := connect.PowerOfTen(max(scale, 0))
	unscaled.Mul(unscaled, d.Num())
	divisor := d.Denom()
	if scale < 0 {
		divisor = new(big.Int).Mul(divisor, connect.PowerOfTen(-scale))
	}
	_, rest := unscaled.QuoRem(unscaled, divisor, new(big.Int))
	if !exact || rest.Sign() != 0 {
		return fmt.Errorf("%.80s has more decimal places than %s holds: round it first", d.RatString(), s)
	}
	if unscaled.CmpAbs(connect.PowerOfTen(precision)) >= 0 {
		return fmt.Errorf("%.80s has more than the %d digits that %s holds", d.FloatString(places), precision, s)
	}
	data := twosComplement(unscaled, s.Size)
	switch {
	case s.Logical == "big-decimal":
		data = append(binary.AppendVarint(nil, int64(len(data))), data...)
		data = binary.AppendVarint(data, int64(scale))
	case meaning.Kind == connect.VariableDecimal:
		w.count(scale)
	}
	return w.blob(s, data)
}

// twosComplement writes n in the fewest bytes, but no fewer than size.
func twosComplement(n *big.Int, size int) []byte {
	magnitude := n
	if n.Sign() < 0 {
		magnitude = new(big.Int).Not(n)
	}
	data := magnitude.FillBytes(make([]byte, max(size, magnitude.BitLen()/8+1)))
	if n.Sign() < 0 {
		for i := range data {
			data[i] = ^data[i]
		}
	}
	return data
}

func readDecimal(s *Schema, data []byte) (*big.Rat, error) {
	if s.Logical != "big-decimal" {
		return connect.ReadDecimal(data, int64(s.Scale))
	}
	inner := newReader(data)
	unscaled, err := inner.blob(s)
	if err != nil {
		return nil, err
	}
	scale, err := inner.integer(Int)
	if err != nil {
		return nil, err
	}
	return connect.ReadDecimal(unscaled, scale)
}
