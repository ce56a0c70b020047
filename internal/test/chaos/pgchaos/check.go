package pgchaos

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/internal/test/chaos/retry"
)

// Report is how the application's tables differ from the truth. One mistake shows in
// several, so each figure is that of the table in which it is worst.
type Report struct {
	// Rows counts those that the service has committed to the outbox.
	Rows, Lost, Duplicated int64
	Findings               []string
}

// comparison is a query of the rows that one table has lost, and of those that it has duplicated. A wrong value is one of each.
type comparison struct{ name, query string }

func comparisons() []comparison {
	// counted compares how often each thing is there with how often it should be.
	counted := func(want, got, using string) string {
		return `select sum(greatest(coalesce(want.n, 0) - coalesce(got.n, 0), 0)),
				sum(greatest(coalesce(got.n, 0) - coalesce(want.n, 0), 0))
			from (` + want + `) want full join (` + got + `) got using (` + using + `)`
	}
	totals := func(table, key, keyInTruth string) string {
		return `select sum(greatest(-excess, wrong)), sum(greatest(excess, wrong)) from (
			select coalesce(got.payments, 0) - coalesce(want.payments, 0) as excess,
				((got.payments = want.payments and got.amount is distinct from want.amount) is true)::int as wrong
			from (select ` + keyInTruth + ` as ` + key + `, count(*) as payments, sum(amount) as amount from truth group by 1) want
			full join ` + table + ` got using (` + key + `)) compared`
	}
	return []comparison{
		{"journal", counted(`select *, 1 as n from truth`,
			`select account, seq, amount, count(*) as n from journal group by 1, 2, 3`, `account, seq, amount`)},
		{"the order of journal", `select count(*), count(*) from (
			select seq < lag(seq) over (partition by account order by min(arrival)) as late
			from journal group by account, seq) o where late`},
		{"counters", counted(`select *, 1 as n from truth`, `select account, seq, times as n from counters`, `account, seq`)},
		{"balances", totals("balances", "account", "account")},
		{"branches", totals("branches", "branch", fmt.Sprint("amount % ", branches))},
		{"latest", counted(
			fmt.Sprint(`select *, 1 as n from truth join accounts using (account, seq) where seq % `, hiddenOneIn, ` <> 0`),
			`select *, 1 as n from latest`, `account, seq, amount`)},
		{"the rows left in outbox", `select count(*), 0 from outbox`},
	}
}

// check is SQL alone, so no mistake of the library's can cancel itself out.
func check(ctx context.Context, pool *pgxpool.Pool) (report Report, err error) {
	if err := pool.QueryRow(ctx, `select count(*) from truth`).Scan(&report.Rows); err != nil {
		return report, err
	}
	for _, c := range comparisons() {
		var lost, duplicated int64
		query := `select coalesce(l, 0)::bigint, coalesce(d, 0)::bigint from (` + c.query + `) c (l, d)`
		if err := pool.QueryRow(ctx, query).Scan(&lost, &duplicated); err != nil {
			return report, fmt.Errorf("check %s: %w", c.name, err)
		}
		if lost > 0 || duplicated > 0 {
			report.Findings = append(report.Findings, fmt.Sprintf("%s: %d lost, %d duplicated", c.name, lost, duplicated))
		}
		report.Lost = max(report.Lost, lost)
		report.Duplicated = max(report.Duplicated, duplicated)
	}
	return report, nil
}

// catchUp waits until the application's tables hold as many payments as the service has made by now.
func catchUp(ctx context.Context, pool *pgxpool.Pool) error {
	var made int64
	err := retry.Until(ctx, func() error { return pool.QueryRow(ctx, `select count(*) from truth`).Scan(&made) })
	if err != nil {
		return err
	}
	return retry.Until(ctx, func() error {
		var journal, balances, branches int64
		err := pool.QueryRow(ctx, `select (select count(*) from journal), (select coalesce(sum(payments), 0)::bigint from balances),
			(select coalesce(sum(payments), 0)::bigint from branches)`).Scan(&journal, &balances, &branches)
		if err == nil && min(journal, balances, branches) < made {
			err = fmt.Errorf("of %d payments, journal has %d, balances %d and branches %d", made, journal, balances, branches)
		}
		return err
	})
}
