// Cutover replaces a running application with a release that fixes a bug and has more
// tasks. Readers see no result twice, and the rows that the bug has spoilt are corrected.
//
//	cutover [-brokers HOST:PORT]
//
// Release blue keeps balances. Release green starts beside it as a muted shadow, and works them out again
// from the start of the input. Its store is checked by a query. The cut-over then fences blue, has green
// write out its balances, and unmutes it, while payments go on. With no -brokers it starts an embedded broker.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/streams/query"
	"github.com/millrace/millrace/testutil"
)

const (
	partitions = 4
	// So many payments are made before the shadow starts, around the cut-over, and after it.
	before, during, after = 600, 300, 100
	// patience bounds the whole story.
	patience = 2 * time.Minute
)

// keys has two accounts twice, as some terminals send capitals.
var keys = []string{"ada", "bob", "ADA", "cyd", "BOB"}

func payment(number int) streams.Record[string, int64] {
	return streams.Record[string, int64]{Key: keys[number%len(keys)], Value: int64(100 + number%7)}
}

// balancesOf works out with no Kafka what a release makes of the first so many payments.
func balancesOf(r release, payments int) map[string]int64 {
	balances := map[string]int64{}
	for number := range payments {
		p := payment(number)
		balances[r.account(p.Key)] += p.Value
	}
	return balances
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
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	box, err := startSandbox(ctx, brokers, progress)
	if err != nil {
		return err
	}
	defer closeSandbox(box, progress)
	s := story{topics: newTopics(box.ID()), box: box, out: out, progress: progress}
	if err := box.CreateTopics(ctx, partitions, s.payments.Name(), s.receipts.Name(), s.balances.Name()); err != nil {
		return err
	}
	return s.tell(ctx)
}

func (s story) tell(ctx context.Context) error {
	old, err := s.start(ctx, blue)
	if err != nil {
		return err
	}
	defer old.stop()
	if err := s.pay(ctx, 0, before, 0); err != nil {
		return err
	}
	if err := s.awaitBalances(ctx, old, "blue writes", s.published, balancesOf(blue, before)); err != nil {
		return err
	}

	// The option is all that makes it a shadow. It has an id of its own, and so its own state.
	shadow, err := s.start(ctx, green, streams.Shadow(s.box.Name(blue.name)))
	if err != nil {
		return err
	}
	defer shadow.stop()
	if err := s.awaitBalances(ctx, shadow, "green, muted, holds", shadow.stored, balancesOf(green, before)); err != nil {
		return err
	}

	paid := make(chan error, 1)
	go func() { paid <- s.pay(ctx, before, before+during, 5*time.Millisecond) }()
	if err := errors.Join(s.cutOver(ctx, shadow.App), <-paid); err != nil {
		return err
	}
	if err := old.wait(); !errors.Is(err, streams.ErrFenced) {
		return errors.Join(errors.New("blue has not been fenced"), err)
	}
	fmt.Fprintln(s.out, "blue is fenced, and has stopped")

	const all = before + during + after
	if err := s.pay(ctx, before+during, all, 0); err != nil {
		return err
	}
	if err := s.awaitBalances(ctx, shadow, "green writes", s.published, balancesOf(green, all)); err != nil {
		return err
	}
	return s.countReceipts(ctx, all)
}

// cutOver is what the command `cutover --correct balances` does.
func (s story) cutOver(ctx context.Context, shadow *streams.App) error {
	plan, err := admin.PlanCutover(ctx, shadow, admin.CutoverOptions{WriteOut: []admin.WriteOut{{Table: "balances", Correct: true}}})
	if err != nil {
		return err
	}
	result, err := plan.Apply(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.progress, "the cut-over held the applications for %.2f s\n", result.SilenceSeconds)
	return nil
}

// pay sends some payments, with a pause after each.
func (s story) pay(ctx context.Context, from, to int, pause time.Duration) error {
	for number := from; number < to; number++ {
		if err := s.box.Send(ctx, s.payments, payment(number)); err != nil {
			return err
		}
		time.Sleep(pause)
	}
	return s.box.Flush(ctx)
}

// published returns the balances as a reader of their topic has them.
func (s story) published(ctx context.Context) (map[string]int64, error) {
	balances := map[string]int64{}
	err := s.box.Read(ctx, s.balances, func(r streams.Record[string, int64]) {
		balances[r.Key] = r.Value
		if r.NullValue {
			delete(balances, r.Key)
		}
	})
	return balances, err
}

// awaitBalances prints what read gives, once that is what is wanted.
func (s story) awaitBalances(
	ctx context.Context, in *instance, title string, read func(context.Context) (map[string]int64, error), want map[string]int64,
) error {
	for {
		got, err := read(ctx)
		if err == nil && maps.Equal(got, want) {
			_, err := fmt.Fprintf(s.out, "%s %v\n", title, got)
			return err
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-in.done:
			return errors.Join(fmt.Errorf("%s %v, and not %v", title, got, want), err, in.err, ctx.Err())
		}
	}
}

// countReceipts checks that each payment was taken by one release.
func (s story) countReceipts(ctx context.Context, payments int) error {
	byRelease := map[string]int{}
	if err := s.box.Read(ctx, s.receipts, func(r streams.Record[string, string]) { byRelease[r.Value]++ }); err != nil {
		return err
	}
	fmt.Fprintln(s.progress, "receipts by release:", byRelease)
	receipts := byRelease[blue.name] + byRelease[green.name]
	if receipts != payments {
		return fmt.Errorf("%d payments have %d receipts", payments, receipts)
	}
	_, err := fmt.Fprintf(s.out, "%d payments have %d receipts\n", payments, receipts)
	return err
}

// instance is a release that runs in the background.
type instance struct {
	*streams.App
	cancel context.CancelFunc
	// done is closed once Run has returned err.
	done chan struct{}
	err  error
}

func (s story) start(ctx context.Context, r release, options ...streams.Option) (*instance, error) {
	topology, err := r.topology(s.topics)
	if err != nil {
		return nil, err
	}
	options = append(options,
		streams.Brokers(s.box.Brokers()), streams.StateDir(s.box.StateDir()), streams.Logger(newLogger(s.progress, zap.WarnLevel)))
	app, err := streams.New(s.box.Name(r.name), topology, options...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	in := &instance{App: app, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(in.done)
		in.err = app.Run(ctx)
	}()
	return in, nil
}

func (in *instance) wait() error {
	<-in.done
	return in.err
}

func (in *instance) stop() {
	in.cancel()
	<-in.done
}

// stored returns the balances in the instance's store.
func (in *instance) stored(ctx context.Context) (map[string]int64, error) {
	store, err := query.From(in.App).KeyValue[string, int64]("balances")
	if err != nil {
		return nil, err
	}
	page, err := store.All(ctx, state.Ascending)
	balances := map[string]int64{}
	for _, entry := range page.Entries {
		balances[entry.Key] = entry.Value
	}
	return balances, err
}
