package pgchaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/test/chaos/fleet"
	"github.com/millrace/millrace/internal/test/chaos/retry"
)

// tables has the service's first, and then those that the application writes. The truth gets each payment in the outbox's transaction.
const tables = `
	create table accounts (account text primary key, seq bigint not null);
	create table truth (account text, seq bigint, amount bigint not null, primary key (account, seq));
	create table outbox (id bigint generated always as identity primary key, key text, value jsonb);

	create table journal (arrival bigint generated always as identity, account text, seq bigint, amount bigint);
	create table counters (account text, seq bigint, times bigint, primary key (account, seq));
	create table balances (account text primary key, payments bigint, amount bigint);
	create table latest (account text primary key, seq bigint, amount bigint);
	create table branches (branch bigint primary key, payments bigint, amount bigint)`

const (
	accounts = 24
	writers  = 4
	// One transaction in so many is rolled back, and one stays open while others overtake it.
	rollBackOneIn, lateOneIn = 10, 12
	longestTransaction       = 1500 * time.Millisecond
	writerPause              = 100 * time.Millisecond
)

// service fills the outbox as an application's own code would.
type service struct {
	pool *pgxpool.Pool
	// overtaken counts the transactions that committed after one that had inserted later.
	overtaken atomic.Int64
	// highest is the largest id of the outbox that has been committed.
	highest atomic.Int64
}

var errRollBack = errors.New("rolled back on purpose")

// write makes transactions until ctx ends. It tries none again: the truth has a payment exactly if the outbox got it.
func (s *service) write(ctx context.Context, random *rand.Rand) {
	for ctx.Err() == nil {
		amounts := make([]int64, 1+random.IntN(3))
		for i := range amounts {
			amounts[i] = 1 + random.Int64N(1000)
		}
		var open time.Duration
		if random.IntN(lateOneIn) == 0 {
			open = time.Duration(random.Int64N(int64(longestTransaction)))
		}
		rollBack := random.IntN(rollBackOneIn) == 0
		// A commit that was cancelled could still take effect after the check has begun.
		_ = s.pay(context.WithoutCancel(ctx), random.IntN(accounts), amounts, func() error {
			wake.Sleep(ctx, open)
			if rollBack {
				return errRollBack
			}
			return nil
		})
		wake.Sleep(ctx, writerPause)
	}
}

// pay locks the account before it inserts, so the outbox promises the order of an account's payments.
func (s *service) pay(ctx context.Context, account int, amounts []int64, beforeCommit func() error) error {
	const statement = `
		with locked as (insert into accounts as a values ($1, 1) on conflict (account) do update set seq = a.seq + 1 returning seq),
			noted as (insert into truth select $1, seq, $2 from locked)
		insert into outbox (key, value) select $1, jsonb_build_object('seq', seq, 'amount', $2::bigint) from locked returning id`
	ctx, cancel := fleet.WithWaitLimit(ctx)
	defer cancel()
	var id int64
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		for _, amount := range amounts {
			if err := tx.QueryRow(ctx, statement, fmt.Sprint("account-", account), amount).Scan(&id); err != nil {
				return err
			}
		}
		return beforeCommit()
	})
	if err == nil && s.highest.Swap(max(id, s.highest.Load())) > id {
		s.overtaken.Add(1)
	}
	return err
}

// close pays from every account to every branch. Those payments follow all others along every path, so once they
// have arrived, so has any duplicate. They also make the last results come from the stores that the instances really hold.
func (s *service) close(ctx context.Context) error {
	amounts := make([]int64, branches)
	for branch := range amounts {
		amounts[branch] = int64(1 + branch)
	}
	for account := range accounts {
		if err := retry.Until(ctx, func() error { return s.pay(ctx, account, amounts, func() error { return nil }) }); err != nil {
			return fmt.Errorf("make the last payments: %w", err)
		}
	}
	return nil
}
