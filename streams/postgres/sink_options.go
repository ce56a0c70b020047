package postgres

import "slices"

// SinkOption says which columns [Mirror] or [Append] writes. Columns are named as they are stored, with no quotes.
type SinkOption struct{ apply func(*sinkConfig) }

type sinkConfig struct {
	keyed       bool
	keyColumns  []string
	valueColumn string
	timeColumn  string
}

func sinkConfigOf(options []SinkOption) (config sinkConfig) {
	for _, option := range options {
		if option.apply != nil {
			option.apply(&config)
		}
	}
	return config
}

// KeyColumns names the key's column or, for a struct, one for each field in order. With no
// names, a struct's fields name their own. A windowed key has its key's fields, the start and
// the end. The end's name may be left off, unless [Mirror] is to delete windows, as it must sessions.
func KeyColumns(columns ...string) SinkOption {
	columns = slices.Clone(columns)
	return SinkOption{func(c *sinkConfig) {
		c.keyed = true
		c.keyColumns = columns
	}}
}

// ValueColumn writes the whole value to one column. A struct then needs a json or jsonb column.
func ValueColumn(column string) SinkOption {
	return SinkOption{func(c *sinkConfig) { c.valueColumn = column }}
}

// TimeColumn writes each record's timestamp to a column.
func TimeColumn(column string) SinkOption {
	return SinkOption{func(c *sinkConfig) { c.timeColumn = column }}
}
