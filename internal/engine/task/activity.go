package task

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
)

// StepCounts is how many records have passed one step.
type StepCounts struct{ Received, Forwarded int64 }

// Progress is what one task has committed.
type Progress struct {
	Processed int64
	// StreamTime is flow.NoTime before the first record.
	StreamTime int64
}

// outlet is one port of a step. Its count is a plain number, which only the task's
// goroutine touches, and which each seal takes away.
type outlet struct {
	count int64
	from  *Step
	to    []inlet
}

func (s *Step) openOutlet(port int) *outlet {
	out := &outlet{from: s, to: s.attached(port)}
	s.task.outlets = append(s.task.outlets, out)
	return out
}

// takeStepCounts returns what each step has done since the last call.
func (t *Task) takeStepCounts() []StepCounts {
	counts := make([]StepCounts, len(t.steps))
	for _, out := range t.outlets {
		if out.from.Node.Source != nil {
			counts[out.from.index].Received += out.count
		}
		if len(out.to) > 0 {
			counts[out.from.index].Forwarded += out.count
		}
		for _, to := range out.to {
			counts[to.step.index].Received += out.count
		}
		out.count = 0
	}
	return counts
}

// Steps returns the counts so far of a plan with so many nodes.
func (s *Stats) Steps(nodes int) []StepCounts {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := make([]StepCounts, nodes)
	for i := range counts {
		counts[i] = s.steps[i]
	}
	return counts
}

// Progress returns what a task has committed since it became active here.
func (s *Stats) Progress(id taskid.ID) Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tasks[id]; t != nil {
		return t.Progress
	}
	return Progress{StreamTime: record.NoTime}
}
