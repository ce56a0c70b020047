package external

import "errors"

type refusedError struct{ error }

func (e refusedError) Unwrap() error { return e.error }

// Refused marks an error of a write as the fault of some record in its batch. It returns nil for nil.
func Refused(err error) error {
	if err == nil {
		return nil
	}
	return refusedError{err}
}

// IsRefused reports whether err is or wraps an error from [Refused].
func IsRefused(err error) bool {
	_, ok := errors.AsType[refusedError](err)
	return ok
}
