package pgchaos

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/outbox"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/test/chaos/fleet"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/internal/test/pgtest"
)

// effectWait is how long a fault waits to see its effect. Others may be in its way.
const effectWait = 10 * time.Second

// databaseFaults are those that concern PostgreSQL.
type databaseFaults struct {
	server *pgtest.Server
	pool   *pgxpool.Pool
	// taps returns a member's.
	taps func(*fleet.Member) memberTaps
}

type memberTaps struct{ relay, sinks *tap }

// kinds gives half of the faults to the database, and half to those that any application meets.
func (d databaseFaults) kinds() []*fleet.Kind {
	kinds := fleet.Kinds("changed topology")
	for _, k := range kinds {
		k.Share /= 2
	}
	writes := func(m *fleet.Member) bool { return d.taps(m).sinks.lately("COMMIT") }
	relays := func(m *fleet.Member) bool { return d.taps(m).relay.lately("DELETE") }
	return append(kinds,
		&fleet.Kind{Name: "lost COMMIT reply", Share: 15, Targets: writes, Inflict: by(d.loseCommitReply)},
		&fleet.Kind{Name: "zombie in a transaction", Share: 9, Targets: writes, Inflict: by(d.zombieInTransaction)},
		&fleet.Kind{Name: "kill in a transaction", Share: 7, Targets: writes, Inflict: by(d.killInTransaction)},
		&fleet.Kind{Name: "lost reply to the relay", Share: 7, Targets: relays, Inflict: by(d.loseRelayReply)},
		&fleet.Kind{Name: "zombie relay", Share: 7, Targets: relays, Inflict: by(d.zombieRelay)},
		&fleet.Kind{Name: "killed relay", Share: 6, Targets: relays, Inflict: by(d.killRelay)},
		&fleet.Kind{Name: "database restart", Share: 5, Resource: "database", Inflict: by(d.restart)},
	)
}

// by puts a function's arguments in the order of a method of [fleet.Fault].
func by(inflict func(context.Context, *fleet.Fault) (string, error)) func(*fleet.Fault, context.Context) (string, error) {
	return func(f *fleet.Fault, ctx context.Context) (string, error) { return inflict(ctx, f) }
}

func pick(f *fleet.Fault, choices ...string) string { return choices[f.Random.IntN(len(choices))] }

func (d databaseFaults) loseCommitReply(ctx context.Context, f *fleet.Fault) (string, error) {
	if !d.taps(f.Victim).sinks.catch(ctx, "COMMIT", pgtest.Cut) {
		return "", nil
	}
	return f.Victim.Name, nil
}

// holdInTransaction withholds the reply to one of the commands, which a sink sends only inside a transaction.
func (d databaseFaults) holdInTransaction(ctx context.Context, f *fleet.Fault, commands ...string) (when string) {
	sinks := d.taps(f.Victim).sinks
	command := pick(f, commands...)
	if !sinks.lately(command) { // It has no task of such a sink.
		command = "BEGIN"
	}
	if !sinks.catch(ctx, command, pgtest.Hold) {
		return ""
	}
	return f.Victim.Name + " at the reply to " + command
}

// zombieInTransaction wakes the victim inside a transaction of the database, once its tasks have gone to others.
func (d databaseFaults) zombieInTransaction(ctx context.Context, f *fleet.Fault) (string, error) {
	when := d.holdInTransaction(ctx, f, "BEGIN", "UPDATE", "COPY", "INSERT")
	if when == "" {
		return "", nil
	}
	defer d.taps(f.Victim).sinks.Release()
	defer f.Victim.Freeze()()
	frozenAt := time.Now()
	if err := f.AwaitEviction(ctx); err != nil {
		return "", err
	}
	// It wakes before, while or after the next owners take over.
	wake.Sleep(ctx, f.UpTo(f.SessionTimeout()*3/2))
	return fmt.Sprintf("%s, frozen for %v", when, time.Since(frozenAt).Round(100*time.Millisecond)), nil
}

func (d databaseFaults) killInTransaction(ctx context.Context, f *fleet.Fault) (string, error) {
	when := d.holdInTransaction(ctx, f, "COPY", "INSERT", "COMMIT", "COMMIT")
	if when == "" {
		return "", nil
	}
	err := f.Victim.Kill()
	d.taps(f.Victim).sinks.Release()
	if err != nil {
		return "", err
	}
	return when, f.Restart(ctx, f.Victim)
}

// loseRelayReply drops the news that rows have been claimed or deleted, or that the lease has been renewed.
func (d databaseFaults) loseRelayReply(ctx context.Context, f *fleet.Fault) (string, error) {
	command := pick(f, "UPDATE", "DELETE")
	if !d.taps(f.Victim).relay.catch(ctx, command, pgtest.Cut) {
		return "", nil
	}
	return f.Victim.Name + " at the reply to " + command, nil
}

// holdRelay stops the victim's relay at some step of a batch, until release is called. When is empty if it did not come there.
func (d databaseFaults) holdRelay(ctx context.Context, f *fleet.Fault) (when string, release func()) {
	if f.OneIn(2) {
		relay, command := d.taps(f.Victim).relay, pick(f, "SELECT", "UPDATE", "UPDATE", "DELETE")
		if !relay.catch(ctx, command, pgtest.Hold) {
			return "", nil
		}
		return f.Victim.Name + " at the reply to " + command, relay.Release
	}
	point := proxy.Point{Key: kmsg.EndTxn, Reply: f.OneIn(2), Transaction: outbox.PositionTopic(topic)}
	if f.OneIn(3) {
		point.Key = kmsg.Produce
	}
	ctx, cancel := context.WithTimeout(ctx, catchWait)
	defer cancel()
	held := f.Victim.Link().Catch(ctx, point)
	if held == nil {
		return "", nil
	}
	return fmt.Sprintf("%s at %s", f.Victim.Name, point), held.Pass
}

// holder returns the process that has the outbox's lease, or nothing while the database is down.
func (d databaseFaults) holder(ctx context.Context) (process string) {
	_ = d.pool.QueryRow(ctx, `select holder from millrace_outboxes`).Scan(&process)
	return process
}

// zombieRelay wakes the relay inside a batch, while or after another takes over.
func (d databaseFaults) zombieRelay(ctx context.Context, f *fleet.Fault) (string, error) {
	when, release := d.holdRelay(ctx, f)
	if when == "" {
		return "", nil
	}
	defer release()
	defer f.Victim.Freeze()()
	frozenAt, zombie := time.Now(), d.holder(ctx)
	replaced := func() bool {
		holder := d.holder(ctx)
		return holder != "" && holder != zombie
	}
	if zombie == "" || !fleet.Within(ctx, effectWait, replaced) {
		return "", nil
	}
	if f.OneIn(2) {
		wake.Sleep(ctx, f.UpTo(f.SessionTimeout()/2))
	}
	return fmt.Sprintf("%s, frozen for %v", when, time.Since(frozenAt).Round(100*time.Millisecond)), nil
}

func (d databaseFaults) killRelay(ctx context.Context, f *fleet.Fault) (string, error) {
	when, release := d.holdRelay(ctx, f)
	if when == "" {
		return "", nil
	}
	err := f.Victim.Kill()
	release()
	if err != nil {
		return "", err
	}
	return when, f.Restart(ctx, f.Victim)
}

// restart crashes the server, which then recovers from its log.
func (d databaseFaults) restart(ctx context.Context, f *fleet.Fault) (string, error) {
	down := f.UpTo(f.SessionTimeout() * 3 / 2)
	d.server.Crash()
	wake.Sleep(ctx, down)
	if err := d.server.Restart(context.WithoutCancel(ctx)); err != nil { // A run that has failed is checked too.
		return "", err
	}
	d.pool.Reset()
	return fmt.Sprint("down for ", down), nil
}
