package cli_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

func TestDeadLettersAreListedWithTheirOriginAndError(t *testing.T) {
	s := newShell(apptest.NewSite(t, 1))
	apptest.WantError(t, s.refusal("dlq", "list"), "no dead-letter topic")
	apptest.WantError(t, s.refusal("dlq", "lsit"), "unknown command")
	dead := s.ID + ".dead"
	s.policy = []streams.BuilderOption{streams.OnProcessError(streams.DeadLetter(dead))}
	apptest.WantError(t, s.refusal("dlq", "list"), dead, "does not exist")
	s.Topic("dead", 1)
	apptest.Equal(t, s.call("dlq", "list"), "")

	s.Send("good")
	kafkatest.Produce(t, s.Brokers, &kgo.Record{Topic: s.In, Key: []byte(poison), Value: []byte{}, Headers: []kgo.RecordHeader{
		{Key: "trace", Value: []byte("7")}, {Key: "__streams.errors.offset", Value: []byte("99")},
	}})
	s.runTo(2)
	kafkatest.Produce(t, s.Brokers, &kgo.Record{Topic: dead, Value: []byte(strings.Repeat("\x1b", 300))})
	wantText(t, s.call("dlq", "list"), dead+":0=0, from "+s.In+`:0=1 key "poison" value ""`,
		"cannot digest", `from an unknown place key null value "\x1b`, "and 100 more bytes")

	first, note, err := s.callUntil(t.Context(), "dlq", "list", "--json", "--limit", "1")
	apptest.Must(t, err)
	apptest.Equal(t, strings.Count(first, "\n"), 1)
	wantText(t, first, `"origin":{"topic":"`+s.In+`","partition":0,"offset":1},"key":"cG9pc29u","value":""`,
		`"headers":[{"key":"trace","value":"Nw=="},{"key":"__streams.errors.offset","value":"OTk="}]`)
	wantText(t, note, "There are more")
}
