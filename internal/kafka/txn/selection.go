package txn

import (
	"iter"

	"github.com/twmb/franz-go/pkg/kgo"
)

// selected is one of a task's records, with its index among them and that of its topic. The struct is reused.
type selected struct {
	*kgo.Record
	index, topic int32
}

// selection yields some of a task's records, in the order in which to write them.
type selection func(*Records) iter.Seq[selected]

// ofTopics selects the records of the wanted topics, in their own order.
func ofTopics(wanted func(topic string) bool) selection {
	return func(records *Records) iter.Seq[selected] {
		return func(yield func(selected) bool) {
			index := int32(-1)
			for topic, record := range records.all() {
				index++
				if wanted(record.Topic) && !yield(selected{Record: record, index: index, topic: topic}) {
					return
				}
			}
		}
	}
}

func everything() selection { return ofTopics(func(string) bool { return true }) }

// tombstonesLast reorders changelog records that no transaction makes atomic, and keeps the state that they end in.
//
// Many changes delete one row and write another, as when a session grows. A crash between the two must leave both rows, since
// a replay can do with one too many. A value that a later tombstone deletes is left out, or the crash could bring it back.
func tombstonesLast(changelogs selection) selection {
	type row struct {
		topic int32
		key   string
	}
	return func(records *Records) iter.Seq[selected] {
		return func(yield func(selected) bool) {
			// deletedAt has the rows whose last record is a tombstone, with its index.
			deletedAt := map[row]int32{}
			for r := range changelogs(records) {
				if r.Value == nil {
					deletedAt[row{r.topic, string(r.Key)}] = r.index
				} else if len(deletedAt) > 0 {
					delete(deletedAt, row{r.topic, string(r.Key)})
				}
			}
			for r := range changelogs(records) {
				_, deleted := deletedAt[row{r.topic, string(r.Key)}]
				if r.Value != nil && !deleted && !yield(r) {
					return
				}
			}
			for r := range changelogs(records) {
				last, deleted := deletedAt[row{r.topic, string(r.Key)}]
				if deleted && last == r.index && !yield(r) {
					return
				}
			}
		}
	}
}
