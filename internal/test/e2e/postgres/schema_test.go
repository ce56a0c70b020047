package postgres

import (
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams/cli"
)

func TestThePrintedSchemaCreatesTheTablesAndCanBeRunAgain(t *testing.T) {
	s := newSite(t)
	sql, err := s.Execute(cli.Command(s.ID, s.topology()), "postgres", "schema")
	apptest.Must(t, err)
	s.db.Exec(sql)
	own := s.db.Rows("select tablename from pg_tables where tablename like 'millrace%' order by 1")
	apptest.Equal(t, own, []string{"millrace_outboxes", "millrace_sink_positions"})
	s.process("a")
	s.db.Exec(sql)
	s.process("a")
	s.want("a|2")
}
