package batch

import "strconv"

// These are the user's functions: a harness gives the same ones to the library.

// Keys is the number of keys that input may use.
const Keys = 24

// modulus keeps values short. It is a prime, so that a wrong value stays wrong downstream.
const modulus = 9973

// Missing stands for the absent side of a join.
const Missing int64 = modulus - 1

// Key returns a key by its number, modulo [Keys].
func Key(number int64) string { return "k" + strconv.FormatInt(number%Keys, 10) }

// Keeps rejects one value in n.
func Keeps(value, n int64) bool { return value%n != 0 }

// Mapped replaces a value.
func Mapped(value int64) int64 { return (3*value + 1) % modulus }

// Spread replaces a value with one or two.
func Spread(value int64) []int64 {
	if value%3 == 0 {
		return []int64{value, Mapped(value)}
	}
	return []int64{value}
}

// BranchOf returns 0 or 1.
func BranchOf(value int64) int64 { return value % 2 }

// NewKey gives one of n keys by the value. If n is zero it gives the next key, so that keys stay apart.
func NewKey(key string, value, n int64) string {
	if n > 0 {
		return Key(value % n)
	}
	number := int64(0)
	for _, digit := range key[1:] {
		number = 10*number + int64(digit-'0')
	}
	return Key(number + 1)
}

// Reference gives the one of n keys that a value refers to. A few values refer to none.
func Reference(value, n int64) (key string, ok bool) { return Key(value % n), value%11 != 0 }

// Paired is the joiner.
func Paired(left, right int64) int64 { return (31*left + 17*right + 7) % modulus }

// Weight is what a value adds to an aggregate.
func (f Fold) Weight(value int64) int64 {
	if f == Count {
		return 1
	}
	return value
}

// ShiftOf returns what a [Shift] or a [Jitter] step adds to the time of a record with the given value.
func (s Step) ShiftOf(value int64) int64 { return s.Size + 37*value%(s.After+1) }

// TimerFor returns the time of the timer that forwards a record of a [Timers] step.
func (s Step) TimerFor(time int64) int64 { return time - time%s.Size + s.Size + s.Grace }
