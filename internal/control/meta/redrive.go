package meta

import "hash/crc32"

// RedriveRequest tells an application's tasks to process some of its dead letters again.
//
// Its ranges are laid end to end from Base, which gives each letter a position.
// Positions only grow from one request to the next, so one committed number says
// which letters an input has had.
type RedriveRequest struct {
	// ID is in the request's key.
	ID string `json:"-"`
	// After is the id of the request before.
	After string `json:"after"`
	// Signature is that of the application's letters. A reset changes it, and so voids the request.
	Signature string         `json:"signature"`
	Base      int64          `json:"base"`
	Ranges    []RedriveRange `json:"ranges"`
	// Inputs are those that have letters.
	Inputs []RedriveInput `json:"inputs"`
}

// RedriveRange is the offsets of a dead-letter partition from From up to To.
type RedriveRange struct {
	Topic     string `json:"topic"`
	TopicID   string `json:"id"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
	// Vouched letters count though they have an earlier signature, or none.
	Vouched OffsetSpan `json:"vouched,omitzero"`
}

// OffsetSpan is the offsets from From up to To.
type OffsetSpan struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// RedriveInput is one input partition's letters, whose positions are from First up to End.
type RedriveInput struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Letters   int64  `json:"letters"`
	First     int64  `json:"first"`
	End       int64  `json:"end"`
}

// End returns the position after the request's last.
func (q *RedriveRequest) End() int64 {
	end := q.Base
	for _, r := range q.Ranges {
		end += r.To - r.From
	}
	return end
}

// RedriveTag names a request where only a number fits: a checksum of its signature, then one of its id.
type RedriveTag int64

// Tag returns the request's tag.
func (q *RedriveRequest) Tag() RedriveTag {
	return RedriveTag(checksum(q.Signature))<<32 | RedriveTag(checksum(q.ID))
}

func (t RedriveTag) signedBy(signature string) bool { return uint32(t>>32) == checksum(signature) }

func checksum(text string) uint32 { return crc32.ChecksumIEEE([]byte(text)) }

// RedriveMark is how far an application's redrives have come. Between two equal marks it has been fed no letter.
type RedriveMark struct {
	// Last is the id of the latest request. It outlasts a reset, which the positions do not.
	Last string `json:"last,omitzero"`
	// Positions is the sum of the inputs' committed positions, each of which only grows.
	Positions int64 `json:"positions,omitzero"`
}

// Restored describes the savepoint that an application's state goes on from.
type Restored struct {
	// Application is the one that was saved, and Redrives how far its redrives had come.
	Application string      `json:"application"`
	Redrives    RedriveMark `json:"redrives,omitzero"`
}
