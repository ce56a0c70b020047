package txn

import "iter"

// selection yields some of a task's records, each with its index among them, in the order in which to write them.
type selection func(*Records) iter.Seq2[int32, packed]

func everything(records *Records) iter.Seq2[int32, packed] { return records.all }

// ofTopics selects the records of the wanted topics, in their own order.
func ofTopics(wanted func(topic string) bool) selection {
	return func(records *Records) iter.Seq2[int32, packed] {
		return func(yield func(int32, packed) bool) {
			for index, r := range records.all {
				if wanted(records.topicOf(r)) && !yield(index, r) {
					return
				}
			}
		}
	}
}

// tombstonesLast reorders changelog records that no transaction makes atomic, and keeps the state that they end in.
//
// Many changes delete one row and write another, as when a session grows. A crash between the two must leave both rows, since
// a replay can do with one too many. A value that a later tombstone deletes is left out, or the crash could bring it back.
func tombstonesLast(changelogs selection) selection {
	type row struct {
		topic int32
		key   string
	}
	return func(records *Records) iter.Seq2[int32, packed] {
		return func(yield func(int32, packed) bool) {
			// deletedAt has the rows whose last record is a tombstone, with its index.
			deletedAt := map[row]int32{}
			for index, r := range changelogs(records) {
				if r.isTombstone() {
					deletedAt[row{r.topic(), string(r.key())}] = index
				} else if len(deletedAt) > 0 {
					delete(deletedAt, row{r.topic(), string(r.key())})
				}
			}
			for index, r := range changelogs(records) {
				_, deleted := deletedAt[row{r.topic(), string(r.key())}]
				if !r.isTombstone() && !deleted && !yield(index, r) {
					return
				}
			}
			for index, r := range changelogs(records) {
				last, deleted := deletedAt[row{r.topic(), string(r.key())}]
				if deleted && last == index && !yield(index, r) {
					return
				}
			}
		}
	}
}
