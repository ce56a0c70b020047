package audit

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/chaos/retry"
	"github.com/millrace/millrace/internal/test/replay/batch"
)

// spareWaves bounds the wait for the last results. The word that makes them due can follow a wave by a commit at each stage.
const spareWaves = 8

// Conclude moves event time past the input, until no result is missing or it is of no use to go on.
func (a *Auditor) Conclude(ctx context.Context) error {
	needed := a.subject.Program.Waves()
	for wave := range needed + spareWaves {
		if err := a.CatchUp(ctx); err != nil {
			return err
		}
		if wave >= needed {
			if report, err := a.compareResults(ctx); err != nil || report.Lost == 0 {
				return err
			}
		}
		if err := a.send(ctx, a.subject.Program.Sentinels(wave, a.feed.now.UnixMilli())); err != nil {
			return err
		}
	}
	return a.CatchUp(ctx)
}

// Check compares the committed results and changelogs with what the input must give.
func (a *Auditor) Check(ctx context.Context) (Report, error) {
	report, err := a.compareResults(ctx)
	if err != nil {
		return report, err
	}
	for _, step := range a.subject.plainTables() {
		changelog, err := a.readAll(ctx, a.subject.changelog(step), kgo.ReadCommitted())
		if err != nil {
			return report, err
		}
		var changes []batch.Record
		for _, r := range changelog.records {
			if !a.subject.Program.IsSentinel(string(r.Key)) {
				changes = append(changes, decode(r, string(r.Key)))
			}
		}
		report.add(a.subject.changelog(step), compareRows(a.subject.Steps[step], a.expected.Outputs[step].Rows, changes))
	}
	ends, err := a.ends(ctx, a.subject.inputTopics()...)
	if err == nil && sum(ends) != a.written {
		err = fmt.Errorf("the brokers acknowledged %d input records, and hold %d", a.written, sum(ends))
	}
	return report, err
}

func (a *Auditor) compareResults(ctx context.Context) (Report, error) {
	if a.expected == nil {
		expected, err := a.subject.Program.Expected(a.sent)
		if err != nil {
			return Report{}, err
		}
		a.results, err = a.newReader(kgo.ReadCommitted(), results, addedResults)
		if err != nil {
			return Report{}, err
		}
		a.expected = &expected
	}
	if err := a.readOn(ctx, a.results); err != nil {
		return Report{}, err
	}
	got := make([][]batch.Record, len(a.subject.Steps))
	for _, r := range a.results.records {
		number, key, _ := strings.Cut(string(r.Key), " ")
		step, err := strconv.Atoi(number)
		if err != nil || step < 0 || step >= len(got) || key == "" {
			return Report{}, fmt.Errorf("%s partition %d offset %d has the key %q, which no step writes",
				r.Topic, r.Partition, r.Offset, r.Key)
		}
		if !a.subject.Program.IsSentinel(key) {
			got[step] = append(got[step], decode(r, key))
		}
	}
	report := compare(a.subject, *a.expected, got)
	report.Records = len(a.sent)
	return report, nil
}

// decode gives a value of the wrong size as -1, which no step can give.
func decode(r *kgo.Record, key string) batch.Record {
	decoded := batch.Record{Key: key, Time: r.Timestamp.UnixMilli(), Deleted: r.Value == nil}
	if len(r.Value) == 8 {
		decoded.Value = int64(binary.BigEndian.Uint64(r.Value))
	} else if !decoded.Deleted {
		decoded.Value = -1
	}
	return decoded
}

// AwaitCompaction waits until some offsets of the balances' changelog no longer have a record.
// It returns how many those are, and how many it has in all.
func (a *Auditor) AwaitCompaction(ctx context.Context) (removed, offsets int64, err error) {
	err = retry.Until(ctx, func() error {
		changelog, err := a.readAll(ctx, a.subject.changelog(a.subject.plainTables()[0]), kgo.ReadUncommitted())
		if err != nil {
			return err
		}
		offsets = 0
		for _, position := range changelog.positions {
			offsets += position
		}
		removed = offsets - int64(len(changelog.records)) - changelog.markers
		if removed == 0 {
			return errors.New("compaction has removed nothing from the balances' changelog")
		}
		return nil
	})
	return removed, offsets, err
}
