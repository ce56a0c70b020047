package orders

import "github.com/millrace/millrace/internal/base/offsetmeta"

// Ack is a task's answer to an order. Each of its offsets carries it. The zero value is no answer.
type Ack struct {
	// Order is the [Order.Token].
	Order int64
	// StagesLeft counts the stages of a staged order that the task has not been told to begin.
	StagesLeft int64
	// Settled is the [Report.State] in which the task has nothing left to do, or zero.
	Settled int64
}

// ReadAck returns the answer in an offset's metadata.
func ReadAck(metadata string) Ack {
	_, numbers := offsetmeta.Decode(metadata)
	return ackIn(numbers)
}

func ackIn(numbers offsetmeta.Numbers) Ack {
	entries := numbers.Entries()
	return Ack{
		Order:      entries[offsetmeta.OrderEntry],
		StagesLeft: entries[offsetmeta.StagesLeftEntry],
		Settled:    entries[offsetmeta.SettledEntry],
	}
}

// AddTo returns an offset's metadata with the answer. Numbers that are zero are left out.
func (a Ack) AddTo(metadata string) string {
	entries := map[string]int64{}
	add := func(name string, value int64) {
		if value != 0 {
			entries[name] = value
		}
	}
	add(offsetmeta.OrderEntry, a.Order)
	add(offsetmeta.StagesLeftEntry, a.StagesLeft)
	add(offsetmeta.SettledEntry, a.Settled)
	return offsetmeta.Add(metadata, entries)
}
