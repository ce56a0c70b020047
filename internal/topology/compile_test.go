package topology

import (
	"slices"
	"strings"
	"testing"
)

func source(topics ...string) *Node { return &Node{Kind: "source", Source: &Source{Topics: topics}} }

// after returns n, with the other nodes as its inputs.
func after(n *Node, inputs ...*Node) *Node {
	for _, in := range inputs {
		n.Inputs = append(n.Inputs, Edge{From: in})
	}
	return n
}

// repartition returns the two ends of an internal topic that follows a node.
func repartition(name string, from *Node) (writer, reader *Node) {
	r := &Repartition{Name: name}
	return after(&Node{Sink: &Sink{Repartition: r}}, from), &Node{Source: &Source{Repartition: r}}
}

func compile(t *testing.T, nodes ...*Node) *Plan {
	t.Helper()
	plan, err := Compile(nodes, Policies{})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestSubtopologiesEndAtRepartitionsAndShareTopics(t *testing.T) {
	orders, again, other := source("orders"), source("refunds", "orders"), source("stock")
	writer, reader := repartition("by-user", orders)
	var names []string
	for _, g := range compile(t, orders, again, other, writer, reader).Subtopologies {
		names = append(names, g.Name)
	}
	if want := []string{"orders", "stock", "by-user"}; !slices.Equal(names, want) || orders.Subtopology != again.Subtopology {
		t.Errorf("the sub-topologies are %q, want %q, with both readers of orders in the first", names, want)
	}
}

func TestOnlyTopicsThatLeadToAClockCarryWatermarks(t *testing.T) {
	in := source("in")
	toFirst, first := repartition("first", in)
	toSecond, second := repartition("second", first)
	toAside, aside := repartition("aside", first)
	plan := compile(t, in, toFirst, first, toSecond, second, toAside, aside, after(&Node{Clocked: true}, second))
	for _, r := range plan.Repartitions {
		if r.Watermarked != (r.Name != "aside") {
			t.Errorf("topic %s: Watermarked is %v", r.Name, r.Watermarked)
		}
	}
}

func TestStoreNamesThatKafkaWouldConfuseAreRefused(t *testing.T) {
	in := source("in")
	_, err := Compile([]*Node{
		in, after(&Node{Stores: []*Store{{Name: "a.b"}}}, in), after(&Node{Stores: []*Store{{Name: "A_b"}}}, in),
	}, Policies{})
	if err == nil || !strings.Contains(err.Error(), `store name "A_b" is already used`) {
		t.Errorf("got %v", err)
	}
}

func TestARepartitionTopicTakesTheSizeOfWhatItIsJoinedWith(t *testing.T) {
	orders, users := source("orders"), source("users")
	writer, reader := repartition("by-user", orders)
	plan := compile(t, orders, users, writer, reader, after(&Node{Keyed: true}, reader, users))
	layout, err := plan.Layout("shop", map[string]int32{"orders": 8, "users": 3})
	if err != nil {
		t.Fatal(err)
	}
	if got := layout.Partitions("shop-by-user"); got != 3 {
		t.Errorf("it has %d partitions, want 3", got)
	}
}

func TestInputsOfAKeyedStepMustHaveOneSize(t *testing.T) {
	orders, users := source("orders"), source("users")
	plan := compile(t, orders, users, after(&Node{Keyed: true}, orders, users))
	_, err := plan.Layout("shop", map[string]int32{"orders": 8, "users": 3})
	if err == nil || !strings.Contains(err.Error(), `topic "orders" has 8 partitions and topic "users" has 3`) {
		t.Errorf("got %v", err)
	}
}
