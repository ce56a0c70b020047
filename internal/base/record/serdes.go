package record

// The library's serdes say what they are by methods that serde.Serde does not have.

// Unconverted returns the serde whose bytes s has: s itself, unless it only converts another's values.
func Unconverted(s any) any {
	if converter, ok := s.(interface{ Converts() any }); ok {
		return Unconverted(converter.Converts())
	}
	return s
}

// Innermost is [Unconverted], and also looks into the serde of a windowed key.
func Innermost(s any) any {
	s = Unconverted(s)
	if wrapper, ok := s.(interface{ Inner() any }); ok {
		return Innermost(wrapper.Inner())
	}
	return s
}

// HasOneSpelling reports whether no bytes but the serde's own decode to an equal key.
// A conversion may fold several values into one, so it never has.
func HasOneSpelling(s any) bool {
	if wrapper, ok := s.(interface{ Inner() any }); ok {
		return HasOneSpelling(wrapper.Inner())
	}
	_, one := s.(interface{ OneSpelling() })
	return one
}
