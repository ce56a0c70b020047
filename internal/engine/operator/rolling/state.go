package rolling

import (
	"fmt"

	"github.com/millrace/millrace/internal/engine/operator/order"
	"github.com/millrace/millrace/internal/topology"
)

func storeKind() topology.StoreKind { return order.FollowerKind("rolling") }

// shape lists what gives stored rows their meaning.
func (b bounds) shape() string { return fmt.Sprintf("records=%d span=%dms", b.records, b.span) }

// summary is a key's state, apart from its entries. [queue] says what the fields mean.
type summary struct {
	stored, front, left, right, done, back, end int64
	// newest is the time of the last entry.
	newest                 int64
	middleTotal, backTotal []byte
}

// numbers lists the indexes in ascending order, and then the time.
func (s *summary) numbers() [8]*int64 {
	return [...]*int64{&s.stored, &s.front, &s.left, &s.right, &s.done, &s.back, &s.end, &s.newest}
}

func (s *summary) append(dst []byte) []byte {
	for _, number := range s.numbers() {
		dst = order.AppendNumber(dst, *number)
	}
	return order.AppendBlob(order.AppendBlob(dst, s.middleTotal), s.backTotal)
}

// parse takes no bytes for an empty queue.
func (s *summary) parse(data []byte) (ok bool) {
	if len(data) == 0 {
		return true
	}
	fields := order.NewReader(data)
	for _, number := range s.numbers() {
		*number = fields.Number()
	}
	s.middleTotal = fields.Blob()
	s.backTotal = fields.Blob()
	return fields.OK() && !fields.More()
}
