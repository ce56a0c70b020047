package nexmark

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
)

//go:embed queries.sql
var sqlFile string

// SQL is a query as Flink runs it. The start of queries.sql explains the directives that fill it.
type SQL struct {
	// Definitions create the tables and views that Select reads.
	Definitions []string
	Select      string
	// Key holds the key columns of an updating result.
	Key      []string
	Format   string
	Settings map[string]string

	// reads holds the columns that the query needs of each kind of event.
	reads            map[string][]string
	timed, stateless bool
	// unsupported says why Flink cannot run the query, if it cannot.
	unsupported string
}

// Queries returns the names of all queries, in order.
func Queries() (names []string) {
	for number := range 23 {
		names = append(names, fmt.Sprint("q", number))
	}
	return names
}

// sqlOf returns a query's section of queries.sql.
func sqlOf(query string) (SQL, error) {
	const heading = "\n-- @query "
	_, rest, found := strings.Cut(sqlFile, heading+query+"\n")
	if !found {
		return SQL{}, fmt.Errorf("queries.sql has no section for %s", query)
	}
	section, _, _ := strings.Cut(rest, heading)
	return parseSQL(section)
}

func parseSQL(text string) (SQL, error) {
	sql := SQL{Format: "json", Settings: map[string]string{}, reads: map[string][]string{}}
	var code strings.Builder
	for line := range strings.Lines(text) {
		if directive, found := strings.CutPrefix(line, "-- @"); found {
			if err := sql.apply(strings.TrimSpace(directive)); err != nil {
				return SQL{}, err
			}
		} else if !strings.HasPrefix(line, "--") {
			code.WriteString(line)
		}
	}
	var statements []string
	for statement := range strings.SplitSeq(code.String()+"\n", ";\n") {
		if trimmed := strings.TrimSpace(statement); trimmed != "" {
			statements = append(statements, trimmed)
		}
	}
	last := len(statements) - 1
	if last < 0 || !strings.HasPrefix(statements[last], "SELECT") {
		return SQL{}, fmt.Errorf("a section of queries.sql must end with a SELECT, but has %q", statements)
	}
	sql.Definitions = append(sql.source(), statements[:last]...)
	sql.Select = statements[last]
	return sql, nil
}

func (s *SQL) apply(directive string) error {
	name, argument, _ := strings.Cut(directive, " ")
	switch name {
	case "reads":
		kind, columns, _ := strings.Cut(argument, " ")
		if !slices.Contains(eventKinds, kind) {
			return fmt.Errorf("queries.sql reads %q, which is none of %q", kind, eventKinds)
		}
		s.reads[kind] = strings.Fields(columns)
	case "timed":
		s.timed = true
	case "key":
		s.Key = strings.Fields(argument)
	case "format":
		s.Format = argument
	case "set":
		setting, value, _ := strings.Cut(argument, " ")
		s.Settings[setting] = value
	case "stateless":
		s.stateless = true
	case "unsupported":
		s.unsupported = argument
	default:
		return fmt.Errorf("queries.sql has the unknown directive @%s", name)
	}
	return nil
}

var (
	// eventKinds are in the order of event_type.
	eventKinds  = []string{"person", "auction", "bid"}
	textColumns = strings.Fields("name emailAddress creditCard city state itemName description channel url extra")
)

// source defines the table of events, and a view for each kind that the query reads. Flink's Kafka source decodes all
// the columns that it declares, and Millrace's queries skip fields that they do not use, so it declares only those.
// The subject replaces ${source} with the connector's options.
func (s *SQL) source() []string {
	columns := []string{"event_type INT"}
	var views []string
	for eventType, kind := range eventKinds {
		var fields, selected []string
		for _, name := range s.reads[kind] {
			sqlType := "BIGINT"
			if slices.Contains(textColumns, name) {
				sqlType = "STRING"
			}
			fields = append(fields, fmt.Sprintf("`%s` %s", name, sqlType))
			selected = append(selected, fmt.Sprintf("e.%s.`%s`", kind, name))
		}
		if len(fields) == 0 {
			continue
		}
		if s.timed {
			selected = append(selected, "ts")
		}
		columns = append(columns, fmt.Sprintf("%s ROW<%s>", kind, strings.Join(fields, ", ")))
		views = append(views, fmt.Sprintf("CREATE TEMPORARY VIEW %s AS SELECT %s FROM events e WHERE event_type = %d",
			kind, strings.Join(selected, ", "), eventType))
	}
	if s.timed {
		// A record's timestamp is its event's dateTime.
		columns = append(columns, "ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp'", "WATERMARK FOR ts AS ts - INTERVAL '4' SECOND")
	}
	table := fmt.Sprintf("CREATE TEMPORARY TABLE events (%s) WITH (${source})", strings.Join(columns, ", "))
	return append([]string{table}, views...)
}
