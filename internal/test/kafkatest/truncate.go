package kafkatest

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
)

// Truncate cuts a partition on a killed broker's disk before the batch that starts at an offset, as a power
// cut can. The broker comes back with the shorter log, and under a new leader epoch if
// the controller has fenced it meanwhile. The log must have one segment.
func (c *Cluster) Truncate(broker int, topic string, partition int32, offset int64) error {
	const lengthAt, lengthEnd = 8, 12
	path := filepath.Join(c.brokers[broker].path("data"), fmt.Sprintf("%s-%d", topic, partition), fmt.Sprintf("%020d.log", 0))
	log, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for at := 0; at+lengthEnd <= len(log); at += lengthEnd + int(binary.BigEndian.Uint32(log[at+lengthAt:])) {
		if int64(binary.BigEndian.Uint64(log[at:])) == offset {
			return os.Truncate(path, int64(at))
		}
	}
	return fmt.Errorf("no batch of %s starts at offset %d", path, offset)
}
