package redrive_test

import (
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
)

func TestWarningOfDeadLettersGivesTheFirstCause(t *testing.T) {
	s := apptest.NewSite(t, 1)
	s.Topic("dead", 1)
	s.Send("good", "bad", "bad too")
	core, logs := observer.New(zap.WarnLevel)
	in := s.Start(tallying(s, is("bad"), never), streams.Logger(zap.New(core)))
	drained(s, in)
	in.Stop()
	warnings := logs.FilterMessageSnippet("dropping records").All()
	apptest.Equal(t, len(warnings), 1)
	cause, _ := warnings[0].ContextMap()["error"].(string)
	wantText(t, cause, errBug.Error(), s.In, "offset 1")
}
