package cutover

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/engine/orders"
)

const clockName = "counts:time"

// modelTask reads one partition. Its fields are what it has committed.
type modelTask struct {
	record.TopicPartition
	internal        bool
	position, clock int64
	ack             orders.Ack
}

// model is two applications that each copy their inputs to an internal topic.
type model struct {
	t        *testing.T
	ends     map[record.TopicPartition]int64
	old, new []*modelTask
	protocol *Protocol
}

func partition(topic string, number int32) record.TopicPartition {
	return record.TopicPartition{Topic: topic, Partition: number}
}

func newModel(t *testing.T) *model {
	tasks := func(app, ownInput string) []*modelTask {
		return []*modelTask{
			{TopicPartition: partition("in", 0)}, {TopicPartition: partition("in", 1)}, {TopicPartition: partition(ownInput, 0)},
			{TopicPartition: partition(app+"-repartition", 0), internal: true},
		}
	}
	m := &model{t: t, ends: map[record.TopicPartition]int64{}, old: tasks("blue", "dropped"), new: tasks("green", "added")}
	m.protocol = NewProtocol(meta.Order{ID: "A", Round: 1, Step: meta.Prepare, From: "blue", To: "green"}, func(look Look) orders.Clocks {
		a, b := clockOf(look.Old[3]), clockOf(look.New[3])
		if a == b {
			return nil
		}
		return orders.Clocks{clockName: {max(a, b)}}
	})
	return m
}

func clockOf(p orders.Partition) int64 {
	_, numbers := offsetmeta.Decode(p.Metadata)
	return numbers.Value(clockName)
}

func (m *model) partitions(tasks []*modelTask) (all []orders.Partition) {
	for _, task := range tasks {
		all = append(all, orders.Partition{
			TopicPartition: task.TopicPartition, Internal: task.internal, Committed: task.position, End: m.ends[task.TopicPartition],
			Metadata: task.ack.AddTo(offsetmeta.Encode(0, map[string]int64{clockName: task.clock})),
		})
	}
	return all
}

func (m *model) step() Action {
	return m.protocol.Step(Look{Old: m.partitions(m.old), New: m.partitions(m.new)})
}

// commit has one task take up to so many records under an order, which may be an outdated one.
func (m *model) commit(app []*modelTask, task *modelTask, order *orders.Order, records int64) {
	if order.Mode == orders.Hold && task.ack.Order == order.Token() {
		return
	}
	report := orders.Check(order, m.partitions(app))
	limit := m.ends[task.TopicPartition]
	switch {
	case order.Mode == orders.Hold, order.Mode == orders.HoldInput && !task.internal:
		limit = 0
	case order.Mode == orders.Drain && !task.internal:
		limit = order.Bound[task.TopicPartition]
	}
	taken := max(0, min(records, limit-task.position))
	task.position += taken
	if task.internal {
		task.clock = max(task.clock, order.Clocks.Of(clockName, 0))
	} else {
		m.ends[app[3].TopicPartition] += taken
	}
	task.ack = orders.Ack{}
	if order.Mode != orders.Run {
		task.ack.Order = order.Token()
	}
	if order.Mode == orders.Drain && report.CaughtUp {
		task.ack.Settled = report.State
	}
}

// obey has the tasks of some applications do all that the latest order asks.
func (m *model) obey(apps ...[]*modelTask) {
	for range 4 {
		for _, app := range apps {
			for _, task := range app {
				m.commit(app, task, m.protocol.Order.ForTasks(), 1000)
			}
		}
	}
}

func (m *model) wantOrder(step meta.Step) meta.Order {
	m.t.Helper()
	if action := m.step(); action != GiveOrder || m.protocol.Order.Step != step {
		m.t.Fatalf("got action %d at %s, waiting for %q; want to %s", action, m.protocol.Order.Step, m.protocol.WaitsFor, step)
	}
	return m.protocol.Order
}

func (m *model) wantWait(text string) {
	m.t.Helper()
	if action := m.step(); action != Wait || !strings.Contains(m.protocol.WaitsFor, text) {
		m.t.Fatalf("got action %d, waiting for %q; want to wait for %q", action, m.protocol.WaitsFor, text)
	}
}

// wantRounds has both applications obey, and be given each of some orders in turn.
func (m *model) wantRounds(steps ...meta.Step) {
	m.t.Helper()
	for _, step := range steps {
		m.obey(m.old, m.new)
		m.wantOrder(step)
	}
}

func (m *model) wantFence() {
	m.t.Helper()
	m.obey(m.old, m.new)
	if action := m.step(); action != Fence {
		m.t.Fatalf("got action %d at step %s; want the fence", action, m.protocol.Order.Step)
	}
	if err := m.checkHaltedAtCut(); err != nil {
		m.t.Fatal(err)
	}
}

// checkHaltedAtCut holds the model to what a fence promises.
func (m *model) checkHaltedAtCut() error {
	order := m.protocol.Order.ForTasks()
	for _, task := range slices.Concat(m.old, m.new) {
		want := order.Bound[task.TopicPartition]
		if task.internal {
			want = m.ends[task.TopicPartition]
		}
		if order.Mode != orders.Hold || task.ack.Order != order.Token() || task.position != want {
			return fmt.Errorf("%s is at %d with %v; want a halt at %d", task.TopicPartition, task.position, task.ack, want)
		}
	}
	if m.old[3].clock != m.new[3].clock {
		return fmt.Errorf("the clocks are at %d and %d", m.old[3].clock, m.new[3].clock)
	}
	return nil
}

func TestCutIsWhereTheInputEndsOnceBothAreHeld(t *testing.T) {
	m := newModel(t)
	m.ends[partition("in", 0)] = 7
	m.ends[partition("dropped", 0)] = 2
	m.ends[partition("added", 0)] = 3
	m.wantOrder(meta.Hold)
	m.wantWait("in application blue")
	m.obey(m.old)
	m.wantWait("in application green")
	m.ends[partition("in", 1)] = 5
	m.obey(m.new)
	if diff := cmp.Diff(meta.Cut{"in": {7, 5}, "dropped": {2}, "added": {3}}, m.wantOrder(meta.Drain).Bound); diff != "" {
		t.Fatal(diff)
	}
	m.ends[partition("in", 1)] = 50
	m.obey(m.new)
	m.wantWait("in application blue")
	m.wantRounds(meta.Halt)
	m.obey(m.old)
	m.wantWait("in application green")
	m.wantFence()
}

func TestClocksThatDifferTakeAnotherDrain(t *testing.T) {
	m := newModel(t)
	m.new[3].clock = 90
	m.wantRounds(meta.Hold, meta.Drain, meta.Drain)
	if got := m.protocol.Order.Clocks.Of(clockName, 0); got != 90 {
		t.Fatalf("the clocks are to move to %d", got)
	}
	m.wantRounds(meta.Halt)
	m.wantFence()
}

func TestWorkBetweenTheDrainAndTheHaltIsDrained(t *testing.T) {
	m := newModel(t)
	m.wantRounds(meta.Hold, meta.Drain, meta.Halt)
	m.ends[m.old[3].TopicPartition]++
	m.wantRounds(meta.Drain, meta.Halt)
	m.old[3].clock++
	m.wantRounds(meta.Drain, meta.Drain, meta.Halt)
	m.wantFence()
}

func TestTaskThatPassesTheCutMovesIt(t *testing.T) {
	m := newModel(t)
	m.wantRounds(meta.Hold, meta.Drain)
	m.ends[partition("in", 0)] = 2
	m.old[0].position = 2
	m.wantRounds(meta.Hold, meta.Drain, meta.Halt)
	m.wantFence()
}

// Tasks hear of orders late, commit in any order, and do work of their own until they are halted.
func TestRandomHistoriesFenceOnlyWhenHaltedAtTheCut(t *testing.T) {
	for range 100 {
		seed := rand.Uint64()
		if err := randomHistory(newModel(t), rand.New(rand.NewPCG(seed, 0))); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func randomHistory(m *model, random *rand.Rand) error {
	heard := map[*modelTask]*orders.Order{}
	for _, task := range slices.Concat(m.old, m.new) {
		heard[task] = &orders.Order{}
	}
	surprises := random.IntN(6)
	for range 20_000 {
		app := [][]*modelTask{m.old, m.new}[random.IntN(2)]
		task := app[random.IntN(len(app))]
		halted := heard[task].Mode == orders.Hold && task.ack.Order == heard[task].Token()
		switch choice := random.IntN(100); {
		case choice < 5 && !task.internal:
			m.ends[task.TopicPartition] += random.Int64N(3)
		case choice < 7 && surprises > 0 && !halted:
			surprises--
			if task.internal {
				task.clock += random.Int64N(10)
			} else {
				m.ends[app[3].TopicPartition]++
			}
		case choice < 35:
			heard[task] = m.protocol.Order.ForTasks()
		case choice < 85:
			m.commit(app, task, heard[task], random.Int64N(8))
		case m.step() == Fence:
			return m.checkHaltedAtCut()
		}
	}
	return fmt.Errorf("no fence: round %d waits for %q", m.protocol.Order.Round, m.protocol.WaitsFor)
}

func TestLagIsMeasuredToEarlierEnds(t *testing.T) {
	m := newModel(t)
	look := func() Look { return Look{Old: m.partitions(m.old), New: m.partitions(m.new)} }
	m.ends[partition("in", 1)] = 10
	m.old[1].position = 9
	earlier := look()
	if got := lagBehind(earlier, earlier); got.Offsets != 11 || !strings.HasPrefix(got.Worst, "the shadow is 10 offsets behind") {
		t.Fatalf("got %+v", got)
	}
	m.ends[partition("in", 1)] = 30
	m.old[1].position = 10
	m.new[1].position = 12
	if got := lagBehind(earlier, look()); got != (Lag{}) {
		t.Fatalf("got %+v", got)
	}
	want := []Input{{"added", 0, -1, 0, 0}, {"dropped", 0, 0, -1, 0}, {"in", 0, 0, 0, 0}, {"in", 1, 10, 12, 30}}
	if diff := cmp.Diff(want, inputsOf(look())); diff != "" {
		t.Fatal(diff)
	}
}
