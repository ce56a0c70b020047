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

func parseRequest(frame []byte) request {
	in := kbin.Reader{Src: frame[sizeBytes:]}
	r := request{key: kmsg.Key(in.Int16()), version: in.Int16(), correlationID: in.Int32(), bytes: len(frame)}
	switch r.key {
	case kmsg.Produce, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn:
	default:
		return r
	}
	in.NullableString() // The client id. In each of these requests, the transactional id comes next.
	var id *string
	if r.emptyReply().IsFlexible() {
		kmsg.SkipTags(&in)
		id = in.CompactNullableString()
	} else {
		id = in.NullableString()
	}
	if id != nil {
		r.transaction = *id
	}
	return r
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
