package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// The bank is the service. It knows nothing of Kafka.

const tables = `
	create table accounts (name text primary key, cents bigint not null);
	create table outbox (id bigint generated always as identity primary key, key text, value jsonb)`

const (
	openingCents = 100_00
	tellers      = 4
)

func accountNames() []string { return []string{"fees", "payroll", "rent", "savings", "travel"} }

var errOverdrawn = errors.New("the account would be overdrawn")

// book changes a balance, and adds the entry to the outbox in the same transaction.
// It locks the account first, so that the account's entries are relayed in the order of their commits.
func book(ctx context.Context, tx pgx.Tx, account string, cents int64) error {
	var balance int64
	err := tx.QueryRow(ctx, `
		insert into accounts values ($1, $2) on conflict (name) do update set cents = accounts.cents + $2 returning cents`,
		account, cents).Scan(&balance)
	if err != nil {
		return err
	}
	if balance < 0 {
		return errOverdrawn
	}
	_, err = tx.Exec(ctx, `insert into outbox (key, value) values ($1, $2)`, account, entry{Cents: cents})
	return err
}

func openBank(ctx context.Context, pool *pgxpool.Pool) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, tables); err != nil {
			return err
		}
		for _, name := range accountNames() {
			if err := book(ctx, tx, name, openingCents); err != nil {
				return err
			}
		}
		return nil
	})
}

// transfer moves money either way between two accounts. If the second cannot pay, the first one's entry is rolled back.
func transfer(ctx context.Context, pool *pgxpool.Pool) error {
	names := accountNames()
	// Locks are taken in the order of the names, so there is no deadlock.
	first := rand.IntN(len(names) - 1)
	second := first + 1 + rand.IntN(len(names)-1-first)
	cents := rand.Int64N(openingCents) - openingCents/2
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if err := book(ctx, tx, names[first], cents); err != nil {
			return err
		}
		return book(ctx, tx, names[second], -cents)
	})
}

// makeTransfers has several tellers work at once, and returns how many transfers were rolled back.
func makeTransfers(ctx context.Context, pool *pgxpool.Pool, count int64) (int64, error) {
	var begun, refused atomic.Int64
	var working sync.WaitGroup
	errs := make([]error, tellers)
	for teller := range tellers {
		working.Go(func() {
			for errs[teller] == nil && begun.Add(1) <= count {
				if err := transfer(ctx, pool); errors.Is(err, errOverdrawn) {
					refused.Add(1)
				} else {
					errs[teller] = err
				}
			}
		})
	}
	working.Wait()
	return refused.Load(), errors.Join(errs...)
}

func readBalances(ctx context.Context, pool *pgxpool.Pool) (map[string]int64, error) {
	rows, _ := pool.Query(ctx, `select name, cents from accounts`) // ForEachRow returns the error.
	balances := map[string]int64{}
	var name string
	var cents int64
	_, err := pgx.ForEachRow(rows, []any{&name, &cents}, func() error {
		balances[name] = cents
		return nil
	})
	return balances, err
}
