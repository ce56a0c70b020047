package avro

import (
	"encoding/binary"
	"fmt"
	"math/big"
)

// maxDecimalBits holds any number of MaxDecimalDigits digits.
const maxDecimalBits = MaxDecimalDigits*3322/1000 + 1

var errHugeDecimal = fmt.Errorf("a decimal's digits or scale are over the limit of %d", MaxDecimalDigits)

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// writeDecimal never rounds: a value that does not fit is an error.
func writeDecimal(w *writer, s *Schema, d *big.Rat) error {
	if d == nil {
		return notNullable(s)
	}
	places, exact := d.FloatPrec()
	scale, precision := s.Scale, min(s.Precision, MaxDecimalDigits)
	if s.Logical == "big-decimal" {
		scale = places
		precision = MaxDecimalDigits
	}
	if !exact || places > scale {
		return fmt.Errorf("%.80s has more decimal places than %s holds: round it first", d.RatString(), s)
	}
	if scale > MaxDecimalDigits || s.Size > maxDecimalBits {
		return errHugeDecimal
	}
	unscaled := powerOfTen(scale)
	unscaled.Mul(unscaled, d.Num()).Quo(unscaled, d.Denom())
	if unscaled.CmpAbs(powerOfTen(precision)) >= 0 {
		return fmt.Errorf("%.80s has more than the %d digits that %s holds", d.FloatString(places), precision, s)
	}
	data := twosComplement(unscaled, s.Size)
	if s.Logical == "big-decimal" {
		data = append(binary.AppendVarint(nil, int64(len(data))), data...)
		data = binary.AppendVarint(data, int64(scale))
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
	scale := int64(s.Scale)
	if s.Logical == "big-decimal" {
		inner := newReader(data)
		var err error
		data, err = inner.blob(s)
		if err != nil {
			return nil, err
		}
		scale, err = inner.integer(Int)
		if err != nil {
			return nil, err
		}
	}
	unscaled := new(big.Int).SetBytes(data)
	if len(data) > 0 && data[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), 8*uint(len(data))))
	}
	if unscaled.BitLen() > maxDecimalBits || max(scale, -scale) > MaxDecimalDigits {
		return nil, errHugeDecimal
	}
	if scale < 0 {
		return new(big.Rat).SetInt(unscaled.Mul(unscaled, powerOfTen(int(-scale)))), nil
	}
	return new(big.Rat).SetFrac(unscaled, powerOfTen(int(scale))), nil
}
