package proxy

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// request is what a relay remembers of one until its reply.
type request struct {
	key           kmsg.Key
	version       int16
	correlationID int32
	// transaction is the transactional id, if it is part of a transaction.
	transaction string
	bytes       int
}

// parseHeader returns a request's header, and a reader of its body.
func parseHeader(frame []byte) (request, kbin.Reader) {
	in := kbin.Reader{Src: frame[sizeBytes:]}
	r := request{key: kmsg.Key(in.Int16()), version: in.Int16(), correlationID: in.Int32(), bytes: len(frame)}
	in.UnsafeNullableString() // The client id.
	if r.isTransactional() && r.emptyReply().IsFlexible() {
		kmsg.SkipTags(&in)
	}
	return r, in
}

// isTransactional reports whether the body begins with a transactional id. The proxy reads no other body.
func (r request) isTransactional() bool {
	switch r.key {
	case kmsg.Produce, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn:
		return true
	}
	return false
}

func parseRequest(frame []byte) request {
	r, body := parseHeader(frame)
	if !r.isTransactional() {
		return r
	}
	read := body.NullableString
	if r.emptyReply().IsFlexible() {
		read = body.CompactNullableString
	}
	if id := read(); id != nil {
		r.transaction = *id
	}
	return r
}

// recordBatches returns the parts of a Produce request's frame that are record batches.
func recordBatches(frame []byte) (batches [][]byte) {
	r, body := parseHeader(frame)
	produce := kmsg.ProduceRequest{Version: r.version}
	if r.key != kmsg.Produce || produce.UnsafeReadFrom(body.Src) != nil {
		return nil
	}
	for _, topic := range produce.Topics {
		for _, partition := range topic.Partitions {
			if len(partition.Records) > 0 {
				batches = append(batches, partition.Records)
			}
		}
	}
	return batches
}

func correlationID(reply []byte) int32 { return (&kbin.Reader{Src: reply[sizeBytes:]}).Int32() }

func (r request) emptyReply() kmsg.Response {
	response := r.key.Response()
	response.SetVersion(r.version)
	return response
}

// parseReply returns nil for one that it cannot read.
func (r request) parseReply(frame []byte) kmsg.Response {
	in := kbin.Reader{Src: frame[sizeBytes:]}
	in.Int32() // The correlation id.
	response := r.emptyReply()
	if response.IsFlexible() {
		kmsg.SkipTags(&in)
	}
	if response.ReadFrom(in.Src) != nil {
		return nil
	}
	return response
}

func (r request) frameReply(response kmsg.Response) []byte {
	frame := kbin.AppendInt32(make([]byte, sizeBytes), r.correlationID)
	if response.IsFlexible() {
		frame = append(frame, 0) // No tags.
	}
	frame = response.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-sizeBytes))
	return frame
}

// confirms reports whether the reply to a commit holds no error. The library
// aborts by taking over its transactional id, so every EndTxn is a commit.
func confirms(response kmsg.Response) bool {
	switch response := response.(type) {
	case *kmsg.EndTxnResponse:
		return response.ErrorCode == 0
	case *kmsg.OffsetCommitResponse:
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				if partition.ErrorCode != 0 {
					return false
				}
			}
		}
		return true
	}
	return false
}
