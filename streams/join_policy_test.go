package streams_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

var errJoin = errors.New("cannot join that")

type joinFallible = func(context.Context, string, string, streams.Optional[string]) (string, error)

func joinPicky(_ context.Context, _, l string, r streams.Optional[string]) (string, error) {
	switch {
	case l == "bad" || r.Value == "bad":
		return "", errJoin
	case l == "void":
		return "", streams.ErrTombstone
	}
	return joinMaybe(l, r), nil
}

// joinEveryLeftJoin builds each family's left join, in which a record's key picks its partner.
var joinEveryLeftJoin = map[string]func(*streams.Builder, joinFallible) streams.Stream[string, string]{
	"stream-stream": func(b *streams.Builder, f joinFallible) streams.Stream[string, string] {
		return b.Stream(joinLeft).TryLeftJoin("j", b.Stream(joinRight), joinTenMillis, f)
	},
	"stream-table": func(b *streams.Builder, f joinFallible) streams.Stream[string, string] {
		return b.Stream(joinLeft).TryLeftJoinTable("j", b.Table("r", joinRight), f)
	},
	"grace": func(b *streams.Builder, f joinFallible) streams.Stream[string, string] {
		return b.Stream(joinLeft).TryLeftJoinTable("j", b.Table("r", joinRight, streams.Versioned(time.Hour)), f, streams.JoinGrace(0))
	},
	"global": func(b *streams.Builder, f joinFallible) streams.Stream[string, string] {
		return b.Stream(joinLeft).TryLeftJoinGlobal(b.GlobalTable("r", joinRight), joinOwnKey, f)
	},
	"table-table": func(b *streams.Builder, f joinFallible) streams.Stream[string, string] {
		return b.Table("l", joinLeft).TryLeftJoin("j", b.Table("r", joinRight), f).ToStream()
	},
	"foreign-key": func(b *streams.Builder, f joinFallible) streams.Stream[string, string] {
		return b.Table("l", joinLeft).TryLeftJoinForeign("j", b.Table("r", joinRight), joinOwnKey, f).ToStream()
	},
}

func joinOwnKey(key, _ string) (string, bool) { return key, true }

func TestJoinerFailuresFollowThePolicy(t *testing.T) {
	dead := textTopic("dead")
	inputs := []text{joinRecord("a", "A", 2), joinRecord("b", "bad", 2), joinRecord("c", "void", 2), joinRecord("d", "D", 2)}
	for name, join := range joinEveryLeftJoin {
		start := func(t *testing.T, policy streams.ErrorPolicy, f joinFallible) *testutil.Driver {
			b := streams.NewBuilder(streams.OnProcessError(policy))
			join(b, f).To(joinOut)
			d := drive(t, b, testutil.CommitEvery(3))
			d.PipeRecords(joinRight, joinRecord("a", "X", 1), joinRecord("b", "X", 1), joinRecord("c", "X", 1), joinRecord("d", "X", 1))
			d.Commit()
			return d
		}
		t.Run(name+" stops", func(t *testing.T) {
			d := start(t, streams.Stop(), joinPicky)
			err := d.TryPipeRecords(joinLeft, append(inputs, inputs...)...)
			if failure, ok := errors.AsType[*streams.RecordError](err); !ok || !errors.Is(err, errJoin) || failure.Stage != "process" {
				t.Fatalf("got %v, want the joiner's error", err)
			}
			wantError(t, err, "left-join")
		})
		t.Run(name+" dead-letters", func(t *testing.T) {
			d := start(t, streams.DeadLetter("dead"), joinPicky)
			d.PipeRecords(joinLeft, inputs...)
			d.Commit()
			wantRead(t, d, joinOut, "a=A+X", "c=null", "d=D+X")
			letters := d.Read(dead)
			equal(t, len(letters), 1)
			equal(t, letters[0].Key, "b")
		})
		t.Run(name+" retries", func(t *testing.T) {
			down := true
			d := start(t, streams.Stop(), func(_ context.Context, _, l string, r streams.Optional[string]) (string, error) {
				if l == "bad" && down {
					return "", serde.Retryable(errJoin)
				}
				return joinMaybe(l, r), nil
			})
			d.PipeRecords(joinLeft, inputs...)
			d.Commit()
			down = false
			d.Advance(time.Minute)
			wantRead(t, d, joinOut, "a=A+X", "b=bad+X", "c=void+X", "d=D+X")
		})
	}
}

func TestJoinSkipsAFailedUnmatchedResultAndNotTheRecordThatReleasedIt(t *testing.T) {
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead")))
	joinEveryLeftJoin["stream-stream"](b, joinPicky).To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinLeft, joinRecord("a", "A", 1), joinRecord("b", "bad", 2), joinRecord("c", "C", 3), joinRecord("d", "D", 100))
	d.PipeRecords(joinRight, joinRecord("d", "X", 100))
	wantRead(t, d, joinOut, "a=A+-", "c=C+-", "d=D+X")
	wantRead(t, d, textTopic("dead"), "b=bad")
	equal(t, joinPending(d), 0)
}

func TestJoinSkippedPartnerLeavesARecordUnmatched(t *testing.T) {
	b := streams.NewBuilder(streams.OnProcessError(streams.Skip()))
	joinEveryLeftJoin["stream-stream"](b, joinPicky).To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinLeft, joinRecord("k", "A", 1))
	d.PipeRecords(joinRight, joinRecord("k", "bad", 2), joinRecord("other", "X", 100))
	wantRead(t, d, joinOut, "k=A+-")
}
