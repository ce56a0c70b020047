package task

import "slices"

// stepHooks is what an operator has registered.
type stepHooks struct {
	clocks       []*Clock
	onTick       []func() error
	onStreamTime []func() error
	onClose      []func()
	full         func() bool
	oldest       func() (int64, bool)
	delays       bool
	activeCalls  func() int
	backlog      *Backlog
}

// hooks gathers the steps' hooks, from upstream to downstream.
type hooks struct {
	tickHooks, timeHooks []func() error
	clocks               []*Clock
	gates                []func() bool
	batches              []*Batches
	delivery             delivery
}

// OnTick runs hook often, between records: at least once a commit interval, and
// after Wake. If it fails, all that it did is undone and it runs again.
func (s *Step) OnTick(hook func() error) { s.onTick = append(s.onTick, s.entering(hook)) }

// OnStreamTime runs hook after each record, once the record is fully handled.
func (s *Step) OnStreamTime(hook func() error) {
	s.onStreamTime = append(s.onStreamTime, s.entering(hook))
}

// OnClose runs hook when the task closes, after its context has ended.
func (s *Step) OnClose(hook func()) { s.onClose = append(s.onClose, hook) }

// PauseWhile stops the task from taking records while full reports true.
func (s *Step) PauseWhile(full func() bool) { s.full = full }

// HoldWatermark declares that the step keeps records to emit later. oldest returns a
// lower bound of their timestamps, which holds back time in downstream tasks.
func (s *Step) HoldWatermark(oldest func() (time int64, holding bool)) { s.oldest = oldest }

// HoldWatermarkAndIdle is Holds for records that are kept for a wall-clock reason. They also
// hold back the clocks downstream in this task, and keep it from being idle.
func (s *Step) HoldWatermarkAndIdle(oldest func() (time int64, holding bool)) {
	s.oldest = oldest
	s.delays = true
}

func (s *Step) entering(hook func() error) func() error {
	return func() error {
		s.MarkActive()
		return hook()
	}
}

// upstreamSteps returns the steps of this task whose records reach s.
func (s *Step) upstreamSteps() (found []*Step) {
	frontier := []*Step{s}
	for _, candidate := range slices.Backward(s.task.steps[:s.index]) {
		for _, step := range frontier {
			if step.receivesFrom(candidate) {
				frontier = append(frontier, candidate)
				break
			}
		}
	}
	return frontier[1:]
}

func (s *Step) receivesFrom(other *Step) bool {
	for _, edge := range s.Node.Inputs {
		if edge.From == other.Node {
			return true
		}
	}
	return false
}

// drivingInputs returns the inputs whose records reach s.
func (s *Step) drivingInputs() (inputs []*input) {
	for _, in := range s.task.inputs {
		for _, source := range in.Sources {
			if slices.Contains(s.Node.Drivers, source) {
				inputs = append(inputs, in)
				break
			}
		}
	}
	return inputs
}

func (t *Task) collectHooks() {
	for _, s := range t.steps {
		t.tickHooks = append(t.tickHooks, s.onTick...)
		t.timeHooks = append(t.timeHooks, s.onStreamTime...)
		t.clocks = append(t.clocks, s.clocks...)
		if s.full != nil {
			t.gates = append(t.gates, s.full)
		}
	}
}

func (t *Task) backpressured() bool {
	for _, full := range t.gates {
		if full() {
			return true
		}
	}
	return false
}

func anyDelaying(steps []*Step) bool {
	for _, s := range steps {
		if s.delays {
			if _, holding := s.oldest(); holding {
				return true
			}
		}
	}
	return false
}

func (t *Task) runTickHooks() error {
	if err := runAll(t.tickHooks); err != nil {
		return err
	}
	for _, b := range t.batches {
		b.wake() // The step that it waited for may have made room since its turn.
	}
	return nil
}

func runAll(hooks []func() error) error {
	for _, hook := range hooks {
		if err := hook(); err != nil {
			return err
		}
	}
	return nil
}

// settle lets the clocks and the stream-time hooks catch up.
func (t *Task) settle() error {
	if len(t.clocks) == 0 && !t.unsettled {
		return nil
	}
	return t.background(clockWork, t.catchUp)
}

func (t *Task) catchUp() error {
	for _, clock := range t.clocks {
		if err := clock.catchUp(); err != nil {
			return err
		}
	}
	if t.unsettled {
		if err := runAll(t.timeHooks); err != nil {
			return err
		}
	}
	t.unsettled = false
	return nil
}
