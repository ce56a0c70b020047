// Rebuild undoes a bad release with a savepoint. It keeps balances for a while, saves
// them, runs on with a bug, restores them, and runs on with the fix, which reads only
// the input after the savepoint.
//
//	rebuild [-brokers HOST:PORT]
//
// With no -brokers it starts an embedded broker.
package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/testutil"
)

const (
	partitions = 4
	accounts   = 3
	// The savepoint is made after so many payments, out of all.
	early, all = 3000, 3030
)

// made returns a made-up payment. Every fifth is a refund.
func made(i int) streams.Record[string, payment] {
	return streams.Record[string, payment]{
		Key: fmt.Sprint("account-", i%accounts), Value: payment{Cents: int64(100 + i%7), Refund: i%5 == 4},
	}
}

type story struct {
	topics
	box           *testutil.Sandbox
	out, progress io.Writer
}

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	brokers, err := parseBrokers(args)
	if err != nil {
		return err
	}
	box, err := startSandbox(ctx, brokers, progress)
	if err != nil {
		return err
	}
	defer closeSandbox(box, progress)
	dir, err := os.MkdirTemp("", "millrace-savepoint-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s := story{topics: newTopics(box.ID()), box: box, out: out, progress: progress}
	if err := box.CreateTopics(ctx, partitions, s.payments.Name(), s.balances.Name()); err != nil {
		return err
	}
	if _, err := s.release(ctx, "release 1", correct, 0, early); err != nil {
		return err
	}
	if err := s.save(ctx, dir); err != nil {
		return err
	}
	if _, err := s.release(ctx, "release 2, with the bug", buggy, early, all); err != nil {
		return err
	}
	if err := s.restore(ctx, dir); err != nil {
		return err
	}
	balances, err := s.release(ctx, "release 3, with the fix", correct, all, all)
	if err != nil {
		return err
	}
	if want := clean(); !maps.Equal(balances, want) {
		return fmt.Errorf("a run that never had the bug gives %v", want)
	}
	_, err = fmt.Fprintln(out, "the balances are those of a run that never had the bug")
	return err
}

// release sends some payments, runs until all are processed, and returns the last balances.
func (s story) release(ctx context.Context, name string, apply rule, from, to int) (map[string]int64, error) {
	topology, err := newTopology(s.topics, apply)
	for i := from; i < to && err == nil; i++ {
		err = s.box.Send(ctx, s.payments, made(i))
	}
	if err != nil {
		return nil, err
	}
	counts, err := runToEnd(ctx, s.box, topology, s.progress)
	if err != nil {
		return nil, err
	}
	balances := map[string]int64{}
	if err := s.box.Read(ctx, s.balances, func(r streams.Record[string, int64]) { balances[r.Key] = r.Value }); err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(s.out, "%s: read %d payments: %v\n", name, counts.Processed, balances)
	return balances, err
}

// app describes the stopped application, with the topology that will run next.
func (s story) app() (*streams.App, error) {
	topology, err := newTopology(s.topics, correct)
	if err != nil {
		return nil, err
	}
	return streams.New(s.box.ID(), topology, streams.Brokers(s.box.Brokers()))
}

func (s story) save(ctx context.Context, dir string) error {
	app, err := s.app()
	if err != nil {
		return err
	}
	info, err := admin.CreateSavepoint(ctx, app, dir, admin.SavepointOptions{})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(s.out, "saved %d balances\n", info.Stores[0].Rows)
	return err
}

func (s story) restore(ctx context.Context, dir string) error {
	app, err := s.app()
	if err != nil {
		return err
	}
	plan, err := admin.PlanRestore(ctx, app, dir, admin.RestoreOptions{})
	if err != nil {
		return err
	}
	var again int64
	for _, move := range plan.Moves {
		again += move.From - move.To
	}
	fmt.Fprintf(s.out, "restoring %d balances, and going back %d payments\n", plan.Fills[0].Records, again)
	return plan.Apply(ctx)
}

// clean applies every payment with no Kafka at all.
func clean() map[string]int64 {
	balances := map[string]int64{}
	for i := range all {
		r := made(i)
		balances[r.Key] = correct(r.Key, r.Value, balances[r.Key])
	}
	return balances
}
