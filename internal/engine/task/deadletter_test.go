package task

import (
	"errors"
	"fmt"
	"testing"

	"github.com/millrace/millrace/internal/base/record"
)

func TestDeadLettersKeepTheReleasedExceptionNames(t *testing.T) {
	for want, err := range map[string]error{
		"*flow.TooLargeError": &record.TooLargeError{},
		"*task.PanicError":    &PanicError{},
		"*task.Refusal":       &Refusal{Err: errors.New("too early")},
		"*errors.errorString": errors.New("a user's error"),
	} {
		if got := ExceptionName(fmt.Errorf("wrapped: %w", err)); got != want {
			t.Errorf("the exception header is %q, want %q", got, want)
		}
	}
}
