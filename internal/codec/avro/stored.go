package avro

import "github.com/millrace/millrace/internal/codec/connect"

// MarkStored gives a newly parsed schema the meaning that it has in changelogs and
// repartition topics. Those outlive a release and are shared by two in an upgrade, so
// the rules of the first release hold there for good:
//
//   - A time.Duration is a count of nanoseconds, unless a valid logical type gives a unit.
//   - A number with no known unit has the reader's, even if that is a derived schema's default.
//   - A unit or scale that is stated outside the specification never refuses a plain number or string.
//
// Other stated meanings stay. The first release could bind no Go type to them.
func MarkStored(s *Schema) {
	if s == nil || s.stored {
		return
	}
	s.stored = true
	s.defaultUnit = false
	s.fromConnect = false
	s.unparsed = nil
	if s.stated.Kind == connect.Span {
		s.stated = connect.Type{}
		s.wide = s.Kind == Int
	}
	MarkStored(s.Elem)
	for _, branch := range s.Branches {
		MarkStored(branch)
	}
	for _, field := range s.Fields {
		MarkStored(field.Schema)
	}
}
