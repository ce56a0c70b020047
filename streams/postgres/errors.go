package postgres

import (
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// The SQLSTATE codes that get treatment of their own.
const (
	sequenceExhausted     = "2200H"
	readOnlyTransaction   = "25006"
	invalidCursorName     = "34000"
	insufficientPrivilege = "42501"
	undefinedTable        = "42P01"
	lockNotAvailable      = "55P03"
)

// sqlState returns the code of the server's error, or "" if the server sent none.
func sqlState(err error) string {
	if reported, ok := errors.AsType[*pgconn.PgError](err); ok {
		return reported.Code
	}
	return ""
}

// hasState reports whether the server sent one of the codes, or a code of one of the two-letter classes.
func hasState(err error, prefixes ...string) bool {
	code := sqlState(err)
	for _, prefix := range prefixes {
		if strings.HasPrefix(code, prefix) {
			return true
		}
	}
	return false
}

// setupError is a fault of the configuration or the schema, which no retry can cure.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

// transient reports whether the same work may pass later. An error that is
// neither the server's nor a [setupError] is taken to be the network's.
func transient(err error) bool {
	if _, ok := errors.AsType[setupError](err); ok {
		return false
	}
	return sqlState(err) == "" || hasState(err,
		"08",             // the connection failed
		"40",             // a deadlock or a serialization failure
		"53",             // the server is out of disk, memory or connections
		"55",             // a lock was not granted, or the database takes no connections just now
		"57",             // a statement was cancelled, or the server is stopping or starting
		"58",             // an I/O error
		"25P03", "25P04", // the transaction timed out
		readOnlyTransaction, // a standby, during a failover
	)
}

// blamesRow reports whether the server refused a statement for the values in it. A sequence that has run out would refuse every row.
func blamesRow(err error) bool {
	return sqlState(err) != sequenceExhausted && hasState(err,
		"21", // two rows of one statement have the same key
		"22", // a value does not fit its type
		"23", // a constraint
		"44", // a view's check option
		"54", // a value is too large to store or to index
		"P0", // a trigger or a function raised an exception
	)
}

// withoutConfig replaces a failure to connect by its text and its cause. The driver's
// error holds the whole configuration, with the password, for any reflecting logger to print.
func withoutConfig(err error) error {
	if failure, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return connectError{text: err.Error(), cause: failure.Unwrap()}
	}
	return err
}

type connectError struct {
	text  string
	cause error
}

func (e connectError) Error() string { return e.text }
func (e connectError) Unwrap() error { return e.cause }
