package worker

import (
	"sync"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/txn"
)

// outbox holds the records of one task's commit. Once sealed, it belongs to the commit's goroutine until that has ended.
type outbox struct {
	txn.Records
	// origins holds, by record index, what a task in a write-through replay knows of their causes.
	origins map[int]task.Origin
}

func newOutbox(spare *sync.Pool) *outbox { return &outbox{Records: txn.Records{Spare: spare}} }

func (o *outbox) add(out *task.Output) {
	if out.Origin != nil {
		if o.origins == nil {
			o.origins = map[int]task.Origin{}
		}
		o.origins[o.Len()] = *out.Origin
	}
	o.Add(out.To.Topic, out.Partition, &out.Raw)
}

func (o *outbox) reset() {
	o.Reset()
	o.origins = nil
}
