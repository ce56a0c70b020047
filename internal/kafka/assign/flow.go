package assign

import (
	"container/heap"
	"math"
)

// network solves minimum-cost maximum flow by the primal-dual method: find the
// cost of the cheapest remaining path, fill all paths of that cost, repeat. It
// is quick when paths have few distinct costs.
type network struct {
	arcs []arc     // arc i^1 is the reverse of arc i
	out  [][]int32 // the arcs that leave each node

	// potential makes each open arc's reduced cost non-negative, and zero on cheapest paths.
	potential []int64
	tried     []int // how many of each node's arcs the current sweep has ruled out
	onPath    []bool
}

type arc struct {
	to, room int32
	cost     int64
}

// addNodes adds count nodes, numbered consecutively, and returns the first.
func (n *network) addNodes(count int) int {
	first := len(n.out)
	n.out = append(n.out, make([][]int32, count)...)
	return first
}

// addArc returns the new arc's index. The cost must not be negative.
func (n *network) addArc(from, to, capacity int, cost int64) int {
	i := len(n.arcs)
	n.arcs = append(n.arcs, arc{int32(to), int32(capacity), cost}, arc{int32(from), 0, -cost})
	n.out[from] = append(n.out[from], int32(i))
	n.out[to] = append(n.out[to], int32(i+1))
	return i
}

func (n *network) flow(arc int) int { return int(n.arcs[arc^1].room) }

func (n *network) solve(source, sink int) {
	nodes := len(n.out)
	n.potential = make([]int64, nodes)
	n.tried = make([]int, nodes)
	n.onPath = make([]bool, nodes)
	for n.reprice(int32(source), int32(sink)) {
		for pushed := true; pushed; {
			clear(n.tried)
			pushed = false
			for n.pushOne(int32(source), int32(sink)) {
				pushed = true
			}
		}
	}
}

func (n *network) reducedCost(from int32, a arc) int64 {
	return a.cost + n.potential[from] - n.potential[a.to]
}

// reprice updates the potentials by Dijkstra's algorithm, and reports whether the sink can be reached.
func (n *network) reprice(source, sink int32) bool {
	distance := make([]int64, len(n.out))
	for i := range distance {
		distance[i] = math.MaxInt64
	}
	distance[source] = 0
	// Distances are few, so nodes wait in one bucket for each.
	buckets, pending := map[int64][]int32{0: {source}}, &distances{0}
	for pending.Len() > 0 && (*pending)[0] < distance[sink] {
		here := heap.Pop(pending).(int64)
		for bucket := buckets[here]; len(bucket) > 0; {
			node := bucket[len(bucket)-1]
			bucket = bucket[:len(bucket)-1]
			if distance[node] < here {
				continue
			}
			for _, i := range n.out[node] {
				a := n.arcs[i]
				there := here + n.reducedCost(node, a)
				if a.room == 0 || there >= distance[a.to] {
					continue
				}
				distance[a.to] = there
				if there == here {
					bucket = append(bucket, a.to)
					continue
				}
				buckets[there] = append(buckets[there], a.to)
				if len(buckets[there]) == 1 {
					heap.Push(pending, there)
				}
			}
		}
	}
	if distance[sink] == math.MaxInt64 {
		return false
	}
	for node := range n.potential {
		n.potential[node] += min(distance[node], distance[sink])
	}
	return true
}

// pushOne sends one unit from node to the sink along arcs of zero reduced cost.
func (n *network) pushOne(node, sink int32) bool {
	if node == sink {
		return true
	}
	n.onPath[node] = true
	defer func() { n.onPath[node] = false }()
	for ; n.tried[node] < len(n.out[node]); n.tried[node]++ {
		i := n.out[node][n.tried[node]]
		if a := n.arcs[i]; a.room > 0 && !n.onPath[a.to] && n.reducedCost(node, a) == 0 && n.pushOne(a.to, sink) {
			n.arcs[i].room--
			n.arcs[i^1].room++
			return true
		}
	}
	return false
}

// distances is a min-heap.
type distances []int64

func (d *distances) Len() int           { return len(*d) }
func (d *distances) Less(i, j int) bool { return (*d)[i] < (*d)[j] }
func (d *distances) Swap(i, j int)      { (*d)[i], (*d)[j] = (*d)[j], (*d)[i] }
func (d *distances) Push(x any)         { *d = append(*d, x.(int64)) }

func (d *distances) Pop() any {
	last := (*d)[len(*d)-1]
	*d = (*d)[:len(*d)-1]
	return last
}
