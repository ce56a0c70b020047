package jsonschema

import (
	"fmt"
	"regexp"
	"time"

	"github.com/dlclark/regexp2/v2"
	validator "github.com/santhosh-tekuri/jsonschema/v6"
)

// matchTimeout bounds one match of a pattern that backtracks.
const matchTimeout = time.Second

// compilePattern prefers Go's engine, whose time is linear. JSON Schema's patterns are
// ECMAScript's, though, which may also look ahead, look behind and refer back.
func compilePattern(pattern string) (validator.Regexp, error) {
	if linear, err := regexp.Compile(pattern); err == nil {
		return linear, nil
	}
	compiled, err := regexp2.Compile(pattern, regexp2.ECMAScript|regexp2.Unicode)
	if err != nil { // Unicode mode refuses needless escapes, such as \-.
		compiled, err = regexp2.Compile(pattern, regexp2.ECMAScript)
	}
	if err != nil {
		return nil, err
	}
	compiled.MatchTimeout = matchTimeout
	return backtracking{compiled}, nil
}

type backtracking struct{ *regexp2.Regexp }

// matchError leaves the validator as a panic. Its interface has no room for an error,
// and "no match" would pass under a "not".
type matchError struct{ error }

func (b backtracking) MatchString(text string) bool {
	matched, err := b.Regexp.MatchString(text)
	if err != nil {
		panic(matchError{fmt.Errorf("the pattern %.200q gave no answer for a string of %d bytes: %.200w", b.String(), len(text), err)})
	}
	return matched
}

// validate turns a [matchError] back into an error.
func validate(schema *validator.Schema, document any) (err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case matchError:
			err = failure.error
		default:
			panic(failure)
		}
	}()
	return schema.Validate(document)
}
