// Package taskid names a task by its sub-topology and partition. Any package may call it.
package taskid

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// ID names a task: one sub-topology on one partition number.
type ID struct {
	// Subtopology is a name, and may contain underscores.
	Subtopology string
	// Partition is the partition number that the task reads of each of its inputs.
	Partition int32
}

// String returns Subtopology_Partition.
func (id ID) String() string {
	return id.Subtopology + "_" + strconv.Itoa(int(id.Partition))
}

// Compare orders by sub-topology, then by partition. Pass ID.Compare to slices.SortFunc.
func (id ID) Compare(other ID) int {
	if order := strings.Compare(id.Subtopology, other.Subtopology); order != 0 {
		return order
	}
	return cmp.Compare(id.Partition, other.Partition)
}

// Parse reverses String. It accepts only String's own spelling, so that two
// directory names never stand for one task.
func Parse(text string) (ID, error) {
	if group, digits, found := strings.CutLast(text, "_"); found && group != "" {
		partition, err := strconv.ParseInt(digits, 10, 32)
		id := ID{Subtopology: group, Partition: int32(partition)}
		if err == nil && partition >= 0 && id.String() == text {
			return id, nil
		}
	}
	return ID{}, fmt.Errorf("%q is not a task id: want a name, an underscore and a partition number, as in counts_3", text)
}

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = Parse(string(text))
	return err
}
