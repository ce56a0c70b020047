package produce

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/streams"
)

func init() {
	minutes := streams.TumblingWindows(time.Minute)
	tears["distinct count"] = tear{
		step: func(_ *streams.Builder, in stream) stream {
			id := func(_, second string) string { return second }
			return in.GroupByKey().WindowedBy(minutes).CountDistinct("seconds", id, streams.FinalResults(), oneRecordABatch()).
				Map(func(w streams.Windowed[string], count int64) (string, string) { return w.Key, fmt.Sprint(count) })
		},
		before: []event{{"a", 1}}, torn: []event{{"a", 2}, {"a", 1}, {"a", 3}}, after: append([]event{{"a", 2}}, timePasses...),
		requests: 5, want: map[string][]string{"a": {"3"}}, only: true,
	}
}
