package topology

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

func title(n *Node) string { return strings.TrimSpace(n.Kind + " " + n.Name) }

// Endpoints names, for people, what a source reads or a sink writes.
func (n *Node) Endpoints() []string {
	switch {
	case n.Source != nil && n.Source.Pattern != nil:
		return []string{"matching " + strconv.Quote(n.Source.Pattern.String())}
	case n.Source != nil:
		return sourceNames(n.Source)
	case n.Sink == nil:
		return nil
	case n.Sink.Repartition != nil:
		return []string{n.Sink.Repartition.Name}
	case n.Sink.Topic != "":
		return []string{n.Sink.Topic}
	default:
		return []string{"(chosen per record)"}
	}
}

func storeText(s *Store) string {
	facts := []string{strings.TrimSpace(s.Kind + " " + s.Shape)}
	if s.InMemory {
		facts = append(facts, "in memory")
	}
	if s.Unlogged {
		facts = append(facts, "no changelog")
	}
	return fmt.Sprintf("%s (%s)", s.Name, strings.Join(facts, ", "))
}

func subtopologyTitle(g *Subtopology) string {
	if g.Global {
		return "global table " + g.Name
	}
	return "sub-topology " + g.Name
}

// Text describes the plan, one step a line.
func (p *Plan) Text() string {
	var out strings.Builder
	for _, g := range p.Subtopologies {
		fmt.Fprintln(&out, subtopologyTitle(g))
		for _, n := range g.Nodes {
			fmt.Fprintf(&out, "  %d: %s", n.Index, title(n))
			for i, in := range n.Inputs {
				fmt.Fprintf(&out, "%s %d", []string{" <-", ","}[min(i, 1)], in.From.Index)
				if in.Port > 0 {
					fmt.Fprintf(&out, ".%d", in.Port)
				}
			}
			if topics := n.Endpoints(); topics != nil {
				fmt.Fprintf(&out, "; topic %s", strings.Join(topics, ", "))
			}
			for _, s := range n.Stores {
				fmt.Fprintf(&out, "; store %s", storeText(s))
			}
			for _, s := range n.Reads {
				fmt.Fprintf(&out, "; reads %s", s.Name)
			}
			out.WriteByte('\n')
		}
	}
	return out.String()
}

// mermaidLabel quotes text so that Mermaid reads none of it as markup.
func mermaidLabel(text string) string {
	var out strings.Builder
	for _, r := range text {
		if legalName.MatchString(string(r)) || strings.ContainsRune(" (),", r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return `"` + out.String() + `"`
}

// Mermaid describes the plan as a Mermaid flowchart.
func (p *Plan) Mermaid() string {
	var out, links strings.Builder
	var topics []string
	var stores []*Store
	out.WriteString("flowchart TD\n")
	for i, g := range p.Subtopologies {
		fmt.Fprintf(&out, "  subgraph g%d[%s]\n", i, mermaidLabel(subtopologyTitle(g)))
		for _, n := range g.Nodes {
			fmt.Fprintf(&out, "    n%d(%s)\n", n.Index, mermaidLabel(title(n)))
		}
		for _, s := range g.Stores {
			fmt.Fprintf(&out, "    s%d[(%s)]\n", len(stores), mermaidLabel(s.Name))
			stores = append(stores, s)
		}
		out.WriteString("  end\n")
	}
	for _, n := range p.Nodes {
		for _, in := range n.Inputs {
			fmt.Fprintf(&links, "  n%d --> n%d\n", in.From.Index, n.Index)
		}
		for _, topic := range n.Endpoints() {
			topics = appendNew(topics, topic)
			if n.Source != nil {
				fmt.Fprintf(&links, "  t%d --> n%d\n", slices.Index(topics, topic), n.Index)
			} else {
				fmt.Fprintf(&links, "  n%d --> t%d\n", n.Index, slices.Index(topics, topic))
			}
		}
		for _, s := range slices.Concat(n.Stores, n.Reads) {
			fmt.Fprintf(&links, "  n%d -.- s%d\n", n.Index, slices.Index(stores, s))
		}
	}
	for i, topic := range topics {
		fmt.Fprintf(&out, "  t%d[/%s/]\n", i, mermaidLabel(topic))
	}
	return out.String() + links.String()
}
