package nexmark

import (
	"reflect"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/test/nexmark/oracle"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryQueryHasSQLWithTheRightSink(t *testing.T) {
	for _, query := range Queries() {
		sql, err := sqlOf(query)
		must(t, err)
		if keyed := len(sql.Key) > 0; keyed != oracle.Updating(query) {
			t.Errorf("%s has the key %q, but for the oracle updating is %t", query, sql.Key, !keyed)
		}
		if len(sql.reads) == 0 {
			t.Errorf("%s reads no events", query)
		}
	}
}

func TestASectionGivesItsSourceAndStatements(t *testing.T) {
	sql, err := parseSQL(`-- @reads bid price url
-- @key url
-- @set table.name a value
-- A comment;
CREATE VIEW v AS SELECT * FROM bid;

SELECT url FROM v;`)
	must(t, err)
	want := []string{
		"CREATE TEMPORARY TABLE events (event_type INT, bid ROW<`price` BIGINT, `url` STRING>) WITH (${source})",
		"CREATE TEMPORARY VIEW bid AS SELECT e.bid.`price`, e.bid.`url` FROM events e WHERE event_type = 2",
		"CREATE VIEW v AS SELECT * FROM bid",
	}
	if !reflect.DeepEqual(sql.Definitions, want) || sql.Select != "SELECT url FROM v" || sql.Settings["table.name"] != "a value" {
		t.Errorf("got %+v", sql)
	}
}

func TestMistakesInASectionAreRefused(t *testing.T) {
	for section, want := range map[string]string{
		"-- @keys a\nSELECT 1;":       "unknown directive @keys",
		"-- @reads bids a\nSELECT 1;": "none of",
		"CREATE VIEW v AS SELECT 1;":  "must end with a SELECT",
	} {
		if _, err := parseSQL(section); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", section, err, want)
		}
	}
}
