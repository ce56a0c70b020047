package fetch

import (
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/kafka/cluster"
)

// noID is the id of a topic whose metadata gives none.
var noID [16]byte

// topicKey is a topic as a request names it: from version 13 by its id alone.
type topicKey struct {
	name string
	id   cluster.TopicID
}

type partitionKey struct {
	topicKey
	partition int32
}

// want is what a fetch asks of one partition.
type want struct {
	key         partitionKey
	offset      int64
	leaderEpoch int32
	maxBytes    int32
	// repeat lists the partition even if it is unchanged, for brokers that serve those listed first.
	repeat bool
}

// session is the client's half of a fetch session (KIP-227). The broker remembers what was
// asked, so a request lists only the partitions that differ, and a response only those with
// news. The zero value has no session, and sends full requests. One goroutine owns it.
type session struct {
	// id is zero until a broker grants one. Epoch is that of the next request; at zero, that is a full one.
	id, epoch  int32
	partitions map[partitionKey]*sessionPartition
	// round counts requests, to find the partitions that the latest has left out.
	round uint64
}

type sessionPartition struct {
	want  want
	round uint64
	// quiet is what the broker means by leaving the partition out: its last ends, and no
	// records. It is nil until it has given them, and after an error.
	quiet *answer
}

type answer = kmsg.FetchResponseTopicPartition

// noSession is the epoch of a full request that opens no session, and closes the one that it names.
const noSession = -1

// fill lists the wants in a request. With open, a full request asks for a session.
func (s *session) fill(request *kmsg.FetchRequest, wants []want, open bool) {
	request.SessionID = s.id
	request.SessionEpoch = s.epoch
	if s.epoch == 0 {
		s.partitions = make(map[partitionKey]*sessionPartition, len(wants))
		if !open {
			request.SessionEpoch = noSession
		}
	}
	s.round++
	listed := map[topicKey]int{}
	for _, w := range wants {
		p := s.partitions[w.key]
		if p == nil || p.want != w || w.repeat {
			addPartition(request, listed, w)
		}
		if p == nil {
			p = &sessionPartition{}
			s.partitions[w.key] = p
		}
		p.want = w
		p.round = s.round
	}
	if len(s.partitions) > len(wants) {
		s.forgetUnwanted(request)
	}
}

func addPartition(request *kmsg.FetchRequest, listed map[topicKey]int, w want) {
	i, found := listed[w.key.topicKey]
	if !found {
		i = len(request.Topics)
		listed[w.key.topicKey] = i
		request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: w.key.name, TopicID: w.key.id})
	}
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition = w.key.partition
	p.FetchOffset = w.offset
	p.CurrentLeaderEpoch = w.leaderEpoch
	p.PartitionMaxBytes = w.maxBytes
	request.Topics[i].Partitions = append(request.Topics[i].Partitions, p)
}

func (s *session) forgetUnwanted(request *kmsg.FetchRequest) {
	forgotten := map[topicKey][]int32{}
	for key, p := range s.partitions {
		if p.round != s.round {
			forgotten[key.topicKey] = append(forgotten[key.topicKey], key.partition)
			delete(s.partitions, key)
		}
	}
	for topic, partitions := range forgotten {
		request.ForgottenTopics = append(request.ForgottenTopics,
			kmsg.FetchRequestForgottenTopic{Topic: topic.name, TopicID: topic.id, Partitions: partitions})
	}
}

// read returns the answer to each want of the last request, or nil where there is none.
func (s *session) read(response *kmsg.FetchResponse, wants []want) []*answer {
	given := map[partitionKey]*answer{}
	for _, t := range response.Topics {
		for i := range t.Partitions {
			given[partitionKey{topicKey{name: t.Topic, id: t.TopicID}, t.Partitions[i].Partition}] = &t.Partitions[i]
		}
	}
	// A broker that enforces a quota sends an empty response, whatever news it has.
	silenceIsNews := s.epoch > 0 && response.SessionID == s.id && (response.ThrottleMillis == 0 || len(given) > 0)
	answers := make([]*answer, len(wants))
	for i, w := range wants {
		p := s.partitions[w.key]
		a := given[partitionKey{topicKey{id: w.key.id}, w.key.partition}]
		if a == nil {
			a = given[partitionKey{topicKey{name: w.key.name}, w.key.partition}]
		}
		switch {
		case a != nil && a.ErrorCode == 0:
			p.quiet = &answer{HighWatermark: a.HighWatermark, LastStableOffset: a.LastStableOffset, PreferredReadReplica: -1}
		case a != nil:
			p.quiet = nil
		case silenceIsNews:
			a = p.quiet
		}
		answers[i] = a
	}
	s.advance(response.SessionID)
	return answers
}

func (s *session) advance(granted int32) {
	s.id = granted
	switch {
	case granted == 0:
		s.epoch = 0
	case s.epoch == math.MaxInt32:
		s.epoch = 1
	default:
		s.epoch++
	}
}

// restart follows a request that failed, which the broker may or may not have applied. The
// next is a full one, which also closes the old session. It reports whether the session was the cause.
func (s *session) restart(err error) bool {
	s.epoch = 0
	if errors.Is(err, kerr.FetchSessionIDNotFound) {
		s.id = 0
		return true
	}
	return errors.Is(err, kerr.InvalidFetchSessionEpoch) || errors.Is(err, kerr.FetchSessionTopicIDError)
}
