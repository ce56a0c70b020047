package pgchaos

import (
	"testing"

	"github.com/millrace/millrace/internal/test/pgtest"
)

func TestTheCheckerFindsEachMistake(t *testing.T) {
	db := pgtest.Database(t)
	db.Exec(tables)
	if err := (&service{pool: db.Pool}).close(t.Context()); err != nil {
		t.Fatal(err)
	}
	const rightResults = `
		truncate outbox, journal, counters, balances, latest, branches;
		insert into journal (account, seq, amount) select * from truth order by seq;
		insert into counters select account, seq, 1 from truth;
		insert into balances select account, count(*), sum(amount) from truth group by 1;
		insert into latest select * from truth where seq = 5;
		insert into branches select amount % 5, count(*), sum(amount) from truth group by 1;`
	const one = ` where account = 'account-0'`
	for mistake, want := range map[string][2]int64{
		``: {0, 0},
		`delete from journal` + one + ` and seq = 2`:                               {1, 0},
		`insert into journal (account, seq, amount) select * from truth` + one:     {0, 5},
		`update journal set amount = 99` + one + ` and seq = 2`:                    {1, 1},
		`update journal set arrival = default` + one + ` and seq = 2`:              {1, 1},
		`update counters set times = 2 * (seq % 2)` + one:                          {2, 3},
		`update balances set payments = payments + 2` + one:                        {0, 2},
		`update balances set amount = 0` + one:                                     {1, 1},
		`delete from branches where branch = 1`:                                    {accounts, 0},
		`update latest set seq = 4` + one:                                          {1, 1},
		`insert into latest values ('an account whose row was not deleted', 3, 3)`: {0, 1},
		`insert into outbox (key) values ('stuck')`:                                {1, 0},
	} {
		db.Exec(rightResults + mistake)
		report, err := check(t.Context(), db.Pool)
		if got := [2]int64{report.Lost, report.Duplicated}; err != nil || got != want || report.Rows != accounts*branches {
			t.Errorf("after %q: %+v, %v; want %v", mistake, report, err, want)
		}
	}
}
