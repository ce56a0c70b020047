package join_test

import (
	"testing"
	"time"

	engineorders "github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/streams"
)

// A cut-over reads one release's metadata, and names the time in an order to another. Neither name may change.
func TestTheStoredTimeOfAnIdleReleaseIsAligned(t *testing.T) {
	// The partition time is 1000, and j:idled is 900 and -1.
	const (
		idled = "AgAAAAAAAAPoAAAAAQAAAAdqOmlkbGVkAAAAAAAAA4Q="
		never = "AgAAAAAAAAPoAAAAAQAAAAdqOmlkbGVk//////////8="
	)
	for nameInOrder, option := range map[string]streams.StepOption{
		"j-waiting/j:idled": streams.JoinWait(100 * time.Millisecond),
		"j-Buffer/j:idled":  streams.JoinGrace(100 * time.Millisecond),
	} {
		b := streams.NewBuilder()
		b.Stream(textTopic("in")).TryLeftJoinTable("j", customerTable(b), pair, option, streams.IdleTimeout(time.Minute)).To(joined)
		built, err := b.Build()
		apptest.Must(t, err)
		layout, err := (*topology.Handle)(built).Plan().Layout("shop", map[string]int32{"in": 1, "customers": 1, "joined": 1})
		apptest.Must(t, err)
		got := engineorders.Align(layout, []engineorders.Partition{{Metadata: idled}}, []engineorders.Partition{{Metadata: never}})
		apptest.Equal(t, got, engineorders.Clocks{nameInOrder: {900}})
	}
}
