package provision

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
)

// Offsets are a group's positions.
type Offsets = map[record.TopicPartition]cluster.Committed

// Stamp marks an offset as committed by Millrace. Kafka Streams hands on entries that
// it does not know, so only one that goes stale can show that it has run again.
func Stamp(offset cluster.Committed) cluster.Committed {
	time, numbers := offsetmeta.Decode(offset.Metadata)
	entries := numbers.Entries()
	entries[offsetmeta.StampEntry] = offset.At
	offset.Metadata = offsetmeta.Encode(time, entries)
	return offset
}

// Stamps reports whether the application's offsets need a [Stamp].
func (c *Catalog) Stamps(cl *cluster.Cluster) bool { return takenOver(cl, c.Control, c.Epoch) }

// takenOver is false after a restore and on a mirror, which move offsets and keep their metadata.
func takenOver(cl *cluster.Cluster, control *meta.Control, epoch string) bool {
	return control.Takeover != nil && control.Takeover.Epoch == epoch && control.Takeover.Cluster == cl.ID
}

// IsJavaEntry reports whether a name in offset metadata is a store's, as Java's are.
// Each of Millrace's has a character that no store's name can.
func IsJavaEntry(name string) bool { return !strings.ContainsAny(name, ":@#") }

// LeftByJava reports whether Kafka Streams was the last to commit the offsets.
func LeftByJava(cl *cluster.Cluster, record *meta.Meta, control *meta.Control, committed Offsets) bool {
	var streams, ours, stamped, stale bool
	for _, offset := range committed {
		data, err := base64.StdEncoding.DecodeString(offset.Metadata)
		streams = streams || err == nil && len(data) >= 9 && (data[0] == 1 || data[0] == 2)
		_, numbers := offsetmeta.Decode(offset.Metadata)
		for name := range numbers.Entries() {
			ours = ours || !IsJavaEntry(name)
		}
		if at, ok := numbers.Get(offsetmeta.StampEntry); ok {
			stamped = true
			stale = stale || at != offset.At
		}
	}
	if takenOver(cl, control, record.Epoch) {
		return stale || streams && !stamped
	}
	return record.Application == "" && streams && !ours
}

// checkNotJava keeps an application from starting on what Kafka Streams has left.
func (c *Catalog) checkNotJava(ctx context.Context, cl *cluster.Cluster, record *meta.Meta, committed Offsets) error {
	app := c.Layout.App
	if LeftByJava(cl, record, c.Control, committed) {
		return fmt.Errorf("the offsets of group %q were committed by Kafka Streams, or the meta topic has been deleted, "+
			"so state could be missed and final results repeated: stop every instance and run a takeover, or reset the application", app)
	}
	// It may be running and not have committed yet. Once a first start is on record, its offsets would pass for ours.
	described, err := group.Describe(ctx, cl, app)
	if err == nil && (described.Foreign != "" || record.Application == "" && described.State == "Stable" && described.Unsettled()) {
		return fmt.Errorf("another kind of consumer is in group %q: stop it, and run a takeover if it is Kafka Streams; "+
			"or choose another application id", app)
	}
	return err
}
