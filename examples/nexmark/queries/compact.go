package queries

import (
	"encoding/binary"
	"errors"

	"github.com/millrace/millrace/examples/nexmark/events"
	"github.com/millrace/millrace/serde"
)

// compact is a serde for stores and repartition topics, which no other program reads. It is a function
// that shows each field of a T to a coder, in a fixed order, and returns both. They pass by value, which
// keeps them off the heap.
//
// The bytes name no fields, so a type that changes needs a new name for its step.
// Where state must outlive such changes, use JSON, Avro or Protobuf.
type compact[T any] func(T, coder) (T, coder)

func compactSerde[T any](fields compact[T]) serde.Serde[T] { return fields }

func (fields compact[T]) Encode(_ serde.Context, dst []byte, value T) ([]byte, error) {
	_, c := fields(value, coder{data: dst})
	return c.data, nil
}

func (fields compact[T]) Decode(_ serde.Context, data []byte) (value T, err error) {
	value, c := fields(value, coder{data: data, decoding: true})
	if c.truncated || len(c.data) > 0 {
		err = errors.New("the bytes are those of another type: give the step a new name")
	}
	return value, err
}

// coder appends fields to data or, if it is decoding, cuts them from its start.
type coder struct {
	data []byte
	// text is a copy of data from the first decoded string on. All the strings share it, and so cost one allocation.
	text                string
	decoding, truncated bool
}

func (c *coder) ints(fields ...*int64) {
	for _, field := range fields {
		if !c.decoding {
			c.data = binary.AppendVarint(c.data, *field)
			continue
		}
		value, size := binary.Varint(c.data)
		*field = value
		c.truncated = c.truncated || size <= 0
		c.data = c.data[max(size, 0):]
	}
}

// sortable codes a number that is not negative in bytes that sort as the numbers do.
func (c *coder) sortable(field *int64) {
	switch {
	case !c.decoding:
		c.data = binary.BigEndian.AppendUint64(c.data, uint64(*field))
	case len(c.data) < 8:
		c.truncated = true
	default:
		*field = int64(binary.BigEndian.Uint64(c.data))
		c.data = c.data[8:]
	}
}

// length codes the length of something whose items take at least a byte each.
func (c *coder) length(n int) int {
	coded := int64(n)
	c.ints(&coded)
	if c.decoding && (coded < 0 || coded > int64(len(c.data))) {
		c.truncated = true
		return 0
	}
	return int(coded)
}

func (c *coder) strings(fields ...*string) {
	for _, field := range fields {
		n := c.length(len(*field))
		if !c.decoding {
			c.data = append(c.data, *field...)
		} else if n > 0 {
			if c.text == "" {
				c.text = string(c.data)
			}
			*field = c.text[len(c.text)-len(c.data):][:n]
			c.data = c.data[n:]
		}
	}
}

// listOf gives the fields of a slice from those of an item.
func listOf[T any](item compact[T]) compact[[]T] {
	return func(list []T, c coder) ([]T, coder) {
		if n := c.length(len(list)); c.decoding {
			list = make([]T, n)
		}
		for i := range list {
			var decoded T
			decoded, c = item(list[i], c)
			if c.decoding {
				list[i] = decoded
			}
		}
		return list, c
	}
}

// bidFields begins with the bid's number, so that bids in the order of their bytes are in order of time.
func bidFields(b events.Bid, c coder) (events.Bid, coder) {
	c.sortable(&b.Seq)
	c.ints(&b.Auction, &b.Bidder, &b.Price, &b.DateTime)
	c.strings(&b.Channel, &b.URL, &b.Extra)
	return b, c
}

func auctionFields(a events.Auction, c coder) (events.Auction, coder) {
	c.ints(&a.ID, &a.InitialBid, &a.Reserve, &a.DateTime, &a.Expires, &a.Seller, &a.Category)
	c.strings(&a.ItemName, &a.Description, &a.Extra)
	return a, c
}
