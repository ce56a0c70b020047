package task

// stepHooks is what an operator has registered.
type stepHooks struct {
	clocks       []*Clock
	onTick       []func() error
	onStreamTime []func() error
	onClose      []func()
	full         func() bool
	holds        []hold
	coalesces    bool
	activeCalls  func() int
}

// hookSet is the hooks of all of a task's steps, from upstream to downstream.
type hookSet struct {
	onTick, onStreamTime []func() error
	full                 []func() bool
	batches              []*Batches
}

func (h *hookSet) collect(steps []*Step) {
	for _, s := range steps {
		h.onTick = append(h.onTick, s.hooks.onTick...)
		h.onStreamTime = append(h.onStreamTime, s.hooks.onStreamTime...)
		if s.hooks.full != nil {
			h.full = append(h.full, s.hooks.full)
		}
	}
}

// backpressured reports whether some step can take no more records.
func (h *hookSet) backpressured() bool {
	for _, full := range h.full {
		if full() {
			return true
		}
	}
	return false
}

func (h *hookSet) tick() error {
	if err := runAll(h.onTick); err != nil {
		return err
	}
	for _, b := range h.batches {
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
