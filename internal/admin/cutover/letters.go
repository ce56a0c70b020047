package cutover

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/control/redrive"
)

// checkNoneMissing refuses a shadow whose stores may lack dead-lettered records, unless the user has accepted that.
// Such a record has either failed before the shadow's savepoint and been redriven after it, or failed in the shadow itself.
func (r *Request) checkNoneMissing(p pair, look Look) error {
	refuse := func(name string, cause error) error {
		if cause == nil || slices.Contains(r.App.Accepted, name) {
			return nil
		}
		return fmt.Errorf("%w, or cut over anyway with streams.AcceptChanges(%[2]q) or --accept %[2]s", cause, name)
	}
	return errors.Join(
		refuse(provision.RedrivenIn(p.old.id), r.checkRedrives(p, look)),
		refuse(provision.FailedIn(p.shadow.id), checkMutedLetters(p.shadow.id, look)),
	)
}

func (r *Request) checkRedrives(p pair, look Look) error {
	restored := p.shadow.record.Restored
	if restored == nil {
		return nil
	}
	now := meta.RedriveMark{Last: p.old.log.Control().LastRedrive()}
	for _, partition := range look.Old {
		now.Positions += redrive.ReadPosition(partition.Metadata).At
	}
	switch {
	case restored.Application == p.old.id && restored.Redrives != now:
		return fmt.Errorf("application %q has redriven dead letters since the savepoint from which %q was restored, "+
			"so the shadow's stores may lack those records: restore it from a new savepoint", p.old.id, p.shadow.id)
	case restored.Application != p.old.id && (now != meta.RedriveMark{} || len(r.App.Plan.DeadLetterTopics()) > 0):
		return fmt.Errorf("application %q was restored from a savepoint of %q, so its stores may lack dead-lettered records that %q has: "+
			"restore it from a new savepoint of %[3]q", p.shadow.id, restored.Application, p.old.id)
	}
	return nil
}

// checkMutedLetters names one task only: each input of a task repeats the task's count, so the counts cannot be added up.
func checkMutedLetters(shadow string, look Look) error {
	for _, partition := range look.New {
		_, numbers := offsetmeta.Decode(partition.Metadata)
		if count := numbers.Value(offsetmeta.MutedLettersEntry); count > 0 {
			return fmt.Errorf("at least %d record(s) have failed in shadow %q, in the task that reads %s. Their dead letters were muted, "+
				"so its stores lack them and no redrive can feed them: fix the cause, which its log gives, and reset or restore the shadow",
				count, shadow, partition.TopicPartition)
		}
	}
	return nil
}
