// Package fatal marks errors of configuration or of stored data. They are no
// record's fault and will not pass, so no error policy may skip them.
//
// Any package may mark an error. The task looks for the mark.
package fatal

import "errors"

type marked struct{ error }

func (m marked) Unwrap() error { return m.error }

// Mark returns err, marked. It returns nil for nil.
func Mark(err error) error {
	if err == nil {
		return nil
	}
	return marked{err}
}

// Is reports whether err is or wraps a marked error.
func Is(err error) bool {
	_, ok := errors.AsType[marked](err)
	return ok
}
