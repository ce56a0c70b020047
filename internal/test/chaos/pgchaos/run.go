// Package pgchaos runs an application from an outbox in PostgreSQL to sinks in the same database, under the
// faults of package fleet and faults of the database. SQL then compares the sinks' tables with what was inserted.
//
// Only the commands of `make chaos-postgres` call it.
package pgchaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/chaos/fleet"
	"github.com/millrace/millrace/internal/test/chaos/retry"
	"github.com/millrace/millrace/internal/test/pgtest"
)

const instances = 3

// Config describes a run.
type Config struct {
	Mode
	fleet.Site
	// Program runs [NewApp].
	Program string
	Seed    uint64
	// Faults is the least number that must take effect. Each kind does at least once.
	Faults int
}

// Result is what a run came to.
type Result struct {
	Report
	// Faults counts those that took effect.
	Faults int
}

func (r Result) String() string {
	return fmt.Sprintf("postgres: %d faults, %d rows, %d lost, %d duplicated", r.Faults, r.Rows, r.Lost, r.Duplicated)
}

type run struct {
	Config
	server  *pgtest.Server
	pool    *pgxpool.Pool
	service *service
	faults  *fleet.Run
	fleet   *fleet.Fleet

	mu   sync.Mutex
	taps map[string]memberTaps // by the member's name
}

// Run returns nil only if every fault took effect, the group recovered, and nothing was lost or doubled.
func Run(ctx context.Context, config Config) (result Result, err error) {
	r := &run{Config: config, taps: map[string]memberTaps{}}
	r.server, err = pgtest.Start(ctx, pgtest.Config{})
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, r.keepServerLog(), r.server.Stop()) }()
	r.pool, err = pgxpool.New(ctx, fmt.Sprint(r.server.URL(), "&pool_max_conns=", 2*writers))
	if err != nil {
		return result, err
	}
	defer r.pool.Close()
	defer r.closeTaps()
	if err := r.prepare(ctx); err != nil {
		return result, err
	}
	_ = r.faults.Fail(r.play(r.faults.Context()))
	err = r.faults.Close()
	result.Faults = r.fleet.Summarize()
	r.faults.Say("%d transactions of the service committed out of the order of their ids", r.service.overtaken.Load())

	// Even a run that broke off is checked. What it had yet to process counts as lost.
	checking, cancel := fleet.WithWaitLimit(context.WithoutCancel(ctx))
	defer cancel()
	var checkErr error
	result.Report, checkErr = check(checking, r.pool)
	if len(result.Findings) > 0 {
		checkErr = errors.Join(checkErr, fmt.Errorf("the tables do not match the outbox:\n%s", strings.Join(result.Findings, "\n")))
	}
	return result, errors.Join(err, checkErr)
}

// prepare makes the tables, the topic and the fleet.
func (r *run) prepare(ctx context.Context) error {
	if _, err := r.pool.Exec(ctx, tables); err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(r.Network.Brokers...), kgo.Dialer(r.Network.Dial))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, partitions, -1, nil, topic); err != nil {
		return fmt.Errorf("create the outbox's topic: %w", err)
	}
	r.faults, err = fleet.NewRun(ctx, r.Site)
	if err != nil {
		return err
	}
	r.service = &service{pool: r.pool}
	r.fleet = r.faults.NewFleet(fleet.Config{
		App: appID, Seed: r.Seed, Instances: instances, Program: r.Program, Settings: r.settingsOf,
		Kinds:   databaseFaults{server: r.server, pool: r.pool, taps: r.tapsOf}.kinds(),
		CatchUp: func(ctx context.Context) error { return catchUp(ctx, r.pool) },
	})
	return nil
}

// settingsOf gives a member its taps at its first start.
func (r *run) settingsOf(m *fleet.Member) any {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.taps[m.Name]; !known {
		relay, relayErr := newTap(r.server.URL())
		sinks, sinksErr := newTap(r.server.URL())
		if r.faults.Fail(errors.Join(relayErr, sinksErr)) != nil {
			return nil
		}
		r.taps[m.Name] = memberTaps{relay: relay, sinks: sinks}
	}
	return Settings{Mode: r.Mode, RelayURL: r.taps[m.Name].relay.URL(), SinkURL: r.taps[m.Name].sinks.URL()}
}

func (r *run) tapsOf(m *fleet.Member) memberTaps {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.taps[m.Name]
}

func (r *run) closeTaps() {
	for _, taps := range r.taps {
		taps.relay.Close()
		taps.sinks.Close()
	}
}

func (r *run) keepServerLog() error {
	log, err := os.ReadFile(filepath.Join(r.server.Dir(), "server.log"))
	return errors.Join(err, os.WriteFile(filepath.Join(r.Dir, "postgres.log"), log, 0o600))
}

// play returns with every instance stopped, unless it fails.
func (r *run) play(ctx context.Context) error {
	if err := r.inflict(ctx); err != nil {
		return err
	}
	ctx, cancel := fleet.WithWaitLimit(ctx)
	defer cancel()
	if err := r.service.close(ctx); err != nil {
		return err
	}
	err := retry.Until(ctx, func() error {
		report, err := check(ctx, r.pool)
		if err == nil && report.Lost > 0 {
			err = errors.New("rows are missing")
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := r.fleet.AwaitMembers(ctx); err != nil {
		return err
	}
	return r.fleet.Retire(ctx)
}

// inflict keeps the service writing for as long as the faults last.
func (r *run) inflict(ctx context.Context) error {
	var writing sync.WaitGroup
	defer writing.Wait()
	serving, stop := context.WithCancel(ctx)
	defer stop()
	for writer := range uint64(writers) {
		writing.Go(func() { r.service.write(serving, rand.New(rand.NewPCG(^r.Seed, writer))) })
	}
	if err := r.fleet.Start(ctx); err != nil {
		return err
	}
	if err := r.fleet.AwaitRecovery(ctx); err != nil {
		return err
	}
	return r.fleet.Inflict(ctx, r.Faults)
}
