package fleet

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (f *Fault) scaleUp(ctx context.Context) (string, error) {
	m, err := f.hire()
	if err != nil {
		return "", err
	}
	defer f.roster.release(m)
	if err := f.Restart(ctx, m); err != nil {
		return "", err
	}
	// It may have to warm up first, and another try would cost a scale down as well.
	if !Within(ctx, 4*effectWait, func() bool { return m.life.link.Commits.Load() > 0 }) {
		return "", nil
	}
	return fmt.Sprintf("%s makes %d", m.Name, len(f.roster.all())), nil
}

// reserve waits until a member that accept allows is free, and takes it.
func (f *Fault) reserve(ctx context.Context, accept func(*Member) bool) (m *Member, err error) {
	err = Insist(ctx, "an instance to be free of other faults", func() bool {
		m = f.roster.take(f.Random, accept)
		return m != nil
	})
	return m, err
}

func anyone(*Member) bool { return true }

func (f *Fault) scaleDown(ctx context.Context) (string, error) {
	m, err := f.reserve(ctx, anyone)
	if err == nil {
		err = m.stop(ctx)
	}
	if err != nil {
		return "", err
	}
	f.roster.remove(m)
	return fmt.Sprintf("%s leaves %d", m.Name, len(f.roster.all())), nil
}

func (f *Fault) roll(ctx context.Context) (string, error) {
	done := map[*Member]bool{}
	for range f.roster.all() {
		m, err := f.reserve(ctx, func(m *Member) bool { return !done[m] })
		if err == nil {
			err = m.stop(ctx)
		}
		if err == nil {
			err = f.Restart(ctx, m)
		}
		if err != nil {
			return "", err
		}
		m.works(ctx)
		done[m] = true
		f.roster.release(m)
	}
	return fmt.Sprint(len(done), " instances"), nil
}

// changeTopology starts the victim with the other topology: a deploy, or its rollback. So the group mostly has both.
func (f *Fault) changeTopology(ctx context.Context) (string, error) {
	m := f.Victim
	if err := f.stopOrCrash(ctx); err != nil {
		return "", err
	}
	m.Changed = !m.Changed
	if err := f.Restart(ctx, m); err != nil || !m.works(ctx) {
		return "", err
	}
	if m.Changed {
		return m.Name + " gains two stores and a stage", nil
	}
	return m.Name + " is rolled back", nil
}

// loseOffsets deletes the offsets of the stopped group, and puts them back once a start has been refused.
func (f *Fault) loseOffsets(ctx context.Context) (string, error) {
	var members []*Member
	for range f.roster.all() {
		m, err := f.reserve(ctx, anyone)
		if err != nil {
			return "", err
		}
		defer f.roster.release(m)
		members = append(members, m)
	}
	ctx, cancel := WithWaitLimit(ctx)
	defer cancel()
	for _, m := range members {
		if err := m.stop(ctx); err != nil {
			return "", err
		}
	}
	offsets, err := f.group.deleteOffsets(ctx)
	if err != nil {
		return "", fmt.Errorf("delete the group's offsets: %w", err)
	}
	if err := f.startInVain(ctx, members[0]); err != nil {
		return "", err
	}
	if err := f.group.restoreOffsets(ctx, offsets); err != nil {
		return "", fmt.Errorf("put the group's offsets back: %w", err)
	}
	for _, m := range members {
		if err := f.Restart(ctx, m); err != nil {
			return "", err
		}
	}
	return members[0].Name + " was refused, and wrote nothing", nil
}

// startInVain starts a member that must refuse to run without offsets.
func (f *Fault) startInVain(ctx context.Context, m *Member) error {
	if err := f.launch(m, true); err != nil {
		return err
	}
	if err := Insist(ctx, m.Name+" to refuse to run without offsets", m.life.hasEnded); err != nil {
		return err
	}
	if m.life.err == nil || m.Said("expired or been deleted") == 0 {
		return fmt.Errorf("%s ended with %v, and did not say that its offsets are gone", m.Name, m.life.err)
	}
	for _, key := range []kmsg.Key{kmsg.Produce, kmsg.OffsetCommit, kmsg.TxnOffsetCommit} {
		if sent := m.life.link.Requests(key); sent > 0 {
			return fmt.Errorf("%s sent %d %s requests, though its start was refused", m.Name, sent, key.Name())
		}
	}
	return nil
}
