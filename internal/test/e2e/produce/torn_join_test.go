package produce

import (
	"time"

	"github.com/millrace/millrace/streams"
)

func init() {
	// The record of second 5 is a row. It releases a's record, the time of 13 ends b's wait, and c's goes on.
	tears["waiting join"] = tear{
		step: func(_ *streams.Builder, in stream) stream {
			sides := in.Branch(func(_, value string) bool { return value == "5" })
			rows := sides[0].ToTable("versions", streams.Versioned(time.Hour), oneRecordABatch())
			return sides[1].LeftJoinTable("wait", rows, func(value string, row streams.Optional[string]) string {
				return value + " " + row.Or("none")
			}, streams.JoinWait(10*time.Second), oneRecordABatch())
		},
		before: []event{{"a", 1}, {"b", 2}}, torn: []event{{"a", 5}, {"b", 4}, {"c", 13}}, after: timePasses, requests: 14,
		want: map[string][]string{"a": {"1 5"}, "b": {"2 none", "4 none"}, "c": {"13 none"}}, only: true,
	}
}
