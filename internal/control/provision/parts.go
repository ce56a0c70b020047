package provision

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// The words in this file are stored in meta topics and compared with those of
// later releases, so they must not change.

// storeParts describes, by name, the stores whose rows outlive a process.
func storeParts(layout *topology.Layout) map[string]meta.Part {
	parts := map[string]meta.Part{}
	for _, g := range layout.Subtopologies {
		for _, s := range g.Stores {
			if s.InMemory && s.Unlogged {
				continue
			}
			encodings := cmp.Or(s.Declarer, s.Owner).Encodings
			parts[s.Name] = meta.Part{
				Kind: s.Kind, Shape: s.Shape, Logged: !s.Unlogged, Tasks: layout.TaskCount(g), Inputs: feeders(layout.App, g, s),
				Keys:   encodingText(encodings, keyDepth, "keys", "foreign keys", "ids", "ranked keys"),
				Values: encodingText(encodings, 0, "values", "left values", "right values", "ranked values"),
			}
		}
	}
	return parts
}

func feeders(app string, g *topology.Subtopology, s *topology.Store) (names []string) {
	for _, n := range g.Nodes {
		if !slices.Contains(n.Stores, s) {
			continue
		}
		for _, driver := range n.Drivers {
			switch source := driver.Source; {
			case source.Repartition != nil:
				names = append(names, topology.RepartitionTopic(app, source.Repartition))
			case source.Pattern != nil:
				names = append(names, source.Pattern.String())
			default:
				names = append(names, source.Topics...)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// repartitionParts describes the repartition topics by name.
func repartitionParts(plan *topology.Plan) map[string]meta.Part {
	parts := map[string]meta.Part{}
	for _, topic := range plan.Repartitions {
		readers := []*topology.Node{topic.Reader}
		downstream := func(n *topology.Node) bool {
			return slices.ContainsFunc(n.Drivers, func(driver *topology.Node) bool { return slices.Contains(readers, driver) })
		}
		for count := 0; count < len(readers); {
			count = len(readers)
			for _, next := range plan.Repartitions {
				if downstream(next.Writer) && !slices.Contains(readers, next.Reader) {
					readers = append(readers, next.Reader)
				}
			}
		}
		part := meta.Part{Feeds: effects(plan, downstream)}
		if topic.ForSink {
			part.Kind = meta.SinkKind
		}
		parts[topic.Name] = part
	}
	return parts
}

// effects lists what the chosen steps write, but for repartition topics.
func effects(plan *topology.Plan, chosen func(*topology.Node) bool) (names []string) {
	forwards := map[*topology.Node]bool{}
	for _, n := range slices.Backward(plan.Nodes) {
		for _, in := range n.Inputs {
			forwards[in.From] = true
		}
		if !chosen(n) {
			continue
		}
		for _, s := range n.Stores {
			names = append(names, "store "+s.Name)
		}
		switch {
		case n.Sink != nil && n.Sink.Topic != "":
			names = append(names, "topic "+n.Sink.Topic)
		case n.Sink != nil && n.Sink.Repartition != nil:
		case n.Source != nil && n.Source.Repartition != nil && n.Source.Repartition.ForSink:
			names = append(names, "sink "+n.Name)
		case !forwards[n] && len(n.Stores) == 0:
			names = append(names, "other") // Such as ForEach and ToEach.
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// keyDepth is how far into a key's fields a change is noticed. Keys are compared as
// bytes, so any field matters, while a value's fields may evolve.
const keyDepth = 4

func encodingText(encodings []topology.Encoding, depth int, whats ...string) string {
	var texts []string
	for _, what := range whats {
		if i := slices.IndexFunc(encodings, func(e topology.Encoding) bool { return e.What == what }); i >= 0 {
			texts = append(texts, typeText(encodings[i].Data, depth)+formatText(encodings[i].Serde))
		}
	}
	return strings.Join(texts, " and ")
}

// typeText goes by structure, so that a type can be renamed or moved.
func typeText(t reflect.Type, depth int) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch kind := t.Kind(); {
	case kind == reflect.Int:
		return "int64" // Their serdes write the same bytes.
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return "bytes"
	case depth > 0 && (kind == reflect.Slice || kind == reflect.Array):
		return kind.String() + " of " + typeText(t.Elem(), depth-1)
	case depth > 0 && kind == reflect.Struct:
		var fields []string
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.IsExported() || field.Anonymous {
				fields = append(fields, cmp.Or(name, field.Name)+" "+typeText(field.Type, depth-1))
			}
		}
		return fmt.Sprintf("{%s}", strings.Join(fields, ", "))
	default:
		return kind.String()
	}
}

// schemaSerde is implemented by the serdes of Avro, Protobuf and JSON Schema.
type schemaSerde interface{ EncodesBySchema() }

// formatText names a serde's family. It is empty for the primitives and the library's own formats.
// The meta topic stores these texts, so they must not depend on where in internal/ a package lives.
func formatText(t reflect.Type) string {
	if t.Implements(reflect.TypeFor[schemaSerde]()) {
		return " by a schema"
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	serdes := reflect.TypeFor[serde.Context]().PkgPath()
	internal := strings.TrimSuffix(serdes, "serde") + "internal/"
	switch from := t.PkgPath(); {
	case from == serdes && strings.HasPrefix(t.Name(), "json"):
		return " as JSON"
	case from == serdes || strings.HasPrefix(from, internal):
		return ""
	default:
		return " by a custom serde"
	}
}
