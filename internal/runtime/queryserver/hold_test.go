package queryserver

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/internal/engine/storequery"
)

// The clock is synctest's, so a hold that is woken ends at the very moment, and one that is not ends a second later.
func TestAHoldEndsWithTheCommitThatChangesItsRow(t *testing.T) {
	for name, c := range map[string]struct {
		// duringRead runs inside the first read, once that has its row.
		duringRead func(commit func(value string))
		want       string
		after      time.Duration
	}{
		"a commit during the read": {func(commit func(string)) { commit("new") }, "new", 0},
		"a later commit": {func(commit func(string)) {
			time.AfterFunc(100*time.Millisecond, func() { commit("old") })
			time.AfterFunc(300*time.Millisecond, func() { commit("new") })
		}, "new", 300 * time.Millisecond},
		"no commit": {func(func(string)) {}, "old", storequery.MaxHold},
	} {
		synctest.Test(t, func(t *testing.T) {
			gate, began := &Gate{view: &readView{}}, time.Now()
			rows := func(value string) []storequery.Row { return []storequery.Row{{Value: []byte(value)}} }
			stored, reads := rows("old"), 0
			commit := func(value string) {
				gate.mu.Lock()
				stored = rows(value)
				gate.mu.Unlock()
				gate.Committed(nil)
			}
			hold := &storequery.Hold{Revision: storequery.Revision(stored), Millis: time.Hour.Milliseconds()}
			result, err := readOnChange(t.Context(), gate, hold, func() (storequery.Result, error) {
				gate.mu.RLock()
				found := storequery.Result{Rows: stored}
				gate.mu.RUnlock()
				reads++
				if reads == 1 {
					c.duringRead(commit)
				}
				return found, nil
			})
			if err != nil || string(result.Rows[0].Value) != c.want || time.Since(began) != c.after {
				t.Errorf("with %s: got %+v, %v after %v; want %s after %v", name, result, err, time.Since(began), c.want, c.after)
			}
		})
	}
}
