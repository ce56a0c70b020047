package produce

import (
	"strings"
	"time"

	"github.com/millrace/millrace/streams"
)

func init() {
	tears["rolling"] = tear{
		step: func(_ *streams.Builder, in stream) stream {
			firstAndLast := func(earlier, later string) string {
				first, _, _ := strings.Cut(earlier, "-")
				return first + "-" + later[strings.LastIndex(later, "-")+1:]
			}
			return in.InOrder("sorted", 0).Rolling(streams.LastSpan(10*time.Second)).Reduce("last", firstAndLast, oneRecordABatch())
		},
		before: []event{{"a", 1}, {"a", 2}, {"a", 3}}, torn: []event{{"a", 12}, {"a", 13}}, after: timePasses, requests: 11,
		want: map[string][]string{"a": {"1", "1-2", "1-3", "2-12", "3-13"}},
	}
	tears["pattern"] = tear{
		step: func(_ *streams.Builder, in stream) stream {
			ends := func(value string) bool { return value == "3" || value == "6" }
			pair := streams.NewPattern("start", func(value string) bool { return !ends(value) }).Next("end", ends).Within(10 * time.Second)
			found := streams.FindPattern(in.InOrder("sorted", 0), "pairs", pair, oneRecordABatch())
			return found.Complete.Merge(found.TimedOut).MapValues(func(m streams.Match[string]) string {
				return strings.Join(append(m.Values("start"), m.Values("end")...), "-")
			})
		},
		before: []event{{"a", 1}, {"b", 2}, {"a", 3}}, torn: []event{{"a", 5}, {"a", 6}}, after: timePasses, requests: 11,
		want: map[string][]string{"a": {"1-3", "5-6"}, "b": {"2"}}, only: true,
	}
}
