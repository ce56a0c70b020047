package compat

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/topology"
)

// log is a partition, with its committed records. In topicsFile it is these lines,
// with tabs between fields and bytes quoted as in Go. Partition 0 has no number.
//
//	topic   name id end-offset [partition]
//	commit  offset metadata
//	record  offset time key value [header-name header-value]...
type log struct {
	record.TopicPartition
	id  string
	end int64
	// committed is the group's offset, or -1.
	committed int64
	metadata  string
	records   []*kgo.Record
}

type logs map[record.TopicPartition]*log

func (all logs) meta() *log {
	return all[record.TopicPartition{Topic: topology.MetaTopic(recordedApp)}]
}

func (all logs) sizes() map[string]int32 {
	sizes := map[string]int32{}
	for tp := range all {
		sizes[tp.Topic]++
	}
	return sizes
}

// below counts the records before an offset, which is that offset in a copy with no gaps.
func (d *log) below(offset int64) (count int64) {
	for _, r := range d.records {
		if r.Offset < offset {
			count++
		}
	}
	return count
}

// numbered adds a partition's number to a line.
func numbered(line string, partition int32) string {
	if partition == 0 {
		return line
	}
	return fmt.Sprintf("%s\t%d", line, partition)
}

func quote(data []byte) string {
	if data == nil {
		return "null"
	}
	return fmt.Sprintf("%+q", data)
}

func recordText(r *kgo.Record) string {
	text := fmt.Sprintf("%d\t%s\t%s", r.Timestamp.UnixMilli(), quote(r.Key), quote(r.Value))
	for _, h := range r.Headers {
		text += fmt.Sprintf("\t%+q\t%s", h.Key, quote(h.Value))
	}
	return text
}

func (d *log) String() string {
	text := numbered(fmt.Sprintf("topic\t%s\t%s\t%d", d.Topic, d.id, d.end), d.Partition) + "\n"
	if d.committed >= 0 {
		text += fmt.Sprintf("commit\t%d\t%q\n", d.committed, d.metadata)
	}
	for _, r := range d.records {
		text += fmt.Sprintf("record\t%d\t%s\n", r.Offset, recordText(r))
	}
	return text
}

func readLogs(t *testing.T, dir string) logs {
	t.Helper()
	number := func(field string) int64 {
		n, err := strconv.ParseInt(field, 10, 64)
		apptest.Must(t, err)
		return n
	}
	unquote := func(field string) []byte {
		if field == "null" {
			return nil
		}
		text, err := strconv.Unquote(field)
		apptest.Must(t, err)
		return []byte(text)
	}
	all := logs{}
	var last *log
	for _, line := range readLines(t, dir, topicsFile) {
		switch f := strings.Split(line, "\t"); f[0] {
		case "topic":
			last = &log{TopicPartition: record.TopicPartition{Topic: f[1]}, id: f[2], end: number(f[3]), committed: -1}
			if len(f) > 4 {
				last.Partition = int32(number(f[4]))
			}
			all[last.TopicPartition] = last
		case "commit":
			last.committed, last.metadata = number(f[1]), string(unquote(f[2]))
		case "record":
			r := &kgo.Record{Offset: number(f[1]), Timestamp: time.UnixMilli(number(f[2])), Key: unquote(f[3]), Value: unquote(f[4])}
			for f = f[5:]; len(f) > 0; f = f[2:] {
				r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(unquote(f[0])), Value: unquote(f[1])})
			}
			last.records = append(last.records, r)
		default:
			t.Fatalf("%s has the line %q", topicsFile, line)
		}
	}
	return all
}
