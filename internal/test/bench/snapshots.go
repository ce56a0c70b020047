package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/test/bench/meter"
	"github.com/millrace/millrace/internal/test/bench/subject"
)

// Phase is a stretch of time in which an application rewrites its rows as fast as it can.
type Phase struct {
	Snapshots bool
	meter.Usage
	Records, UploadedBytes int64
	// Published counts the snapshots that were finished.
	Published int
}

// snapshotStudy is one application that is run again and again on the same disk.
type snapshotStudy struct {
	harness *Harness
	in      *input
	process *meter.Process[subject.Job]
	job     subject.Job
	bucket  objectstore.Dir
	rows    int
	// processed counts the input that is committed. Fastest is the best rate so far, in records a second.
	processed int64
	fastest   float64
}

// MeasureSnapshots builds a state of 1 GiB, and rewrites its rows at random for four phases of a minute, with one
// round of snapshots in each of the middle two. In that order, a steady drift of the machine favours neither kind.
func (h *Harness) MeasureSnapshots(ctx context.Context, c Contender, scale float64) (phases []Phase, err error) {
	rows := max(1, int(restoredRows*scale))
	in, err := h.load(ctx, Workload{Name: "snapshots", Fill: func(in *input) {
		for _, k := range in.random.Perm(rows) {
			in.send(in.main, key(k), "new", 0)
		}
	}}.withDefaults(), 1)
	defer func() { err = errors.Join(err, h.remove(ctx, in.name)) }()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "millrace-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	process, err := meter.Start[subject.Job](ctx, c.Command(budgetMiB), h.BrokerPID)
	if err != nil {
		return nil, err
	}
	defer process.Close() // Its jobs have said how they went.
	s := &snapshotStudy{harness: h, in: in, process: process, bucket: objectstore.Dir(filepath.Join(dir, "bucket")), rows: rows}
	s.job = subject.Job{
		Topology: "rewrite", Brokers: h.broker, ID: in.name, Dir: dir, In: in.main, Workers: c.Workers, BudgetMiB: budgetMiB,
	}
	build := s.job
	build.Settle = true
	if _, err := s.run(ctx, build, "builds the state"); err != nil {
		return nil, err
	}
	length := max(time.Duration(scale*float64(time.Minute)), 12*time.Second)
	// The state has just been compacted, which would favour the first phase. So its rows are rewritten for a while first.
	if _, err := s.measure(ctx, length/2, false); err != nil {
		return nil, err
	}
	for _, snapshots := range []bool{false, true, true, false} {
		phase, err := s.measure(ctx, length, snapshots)
		if err != nil {
			return nil, err
		}
		phases = append(phases, phase)
	}
	return phases, nil
}

func (s *snapshotStudy) measure(ctx context.Context, length time.Duration, snapshots bool) (Phase, error) {
	// The input is all there beforehand, so that writing it takes no CPU from the phase.
	for wanted := s.processed + int64(2*max(s.fastest, 100_000)*length.Seconds()); s.in.records < wanted; {
		s.in.send(s.in.main, key(s.in.random.IntN(s.rows)), text(int(s.in.records), 8), 0)
	}
	bytesBefore, manifestsBefore, err := s.stored(ctx)
	if err := errors.Join(err, s.in.written.Err()); err != nil {
		return Phase{}, err
	}
	job, name := s.job, "without snapshots"
	job.Seconds = length.Seconds()
	if snapshots {
		name = "with snapshots"
		job.Bucket = string(s.bucket)
		job.SnapshotSeconds = job.Seconds
		if length < time.Minute { // A short phase would end before its first round.
			job.SnapshotSeconds /= 2
		}
	}
	if s.harness.Profiles != "" {
		job.Profile = filepath.Join(s.harness.Profiles, strings.ReplaceAll(name, " ", "-")+".prof")
	}
	phase, err := s.run(ctx, job, name)
	if err != nil {
		return phase, err
	}
	bytes, manifests, err := s.stored(ctx)
	phase.Snapshots = snapshots
	phase.UploadedBytes = bytes - bytesBefore // No snapshot grows old enough to be collected.
	phase.Published = manifests - manifestsBefore
	return phase, err
}

func (s *snapshotStudy) run(ctx context.Context, job subject.Job, name string) (phase Phase, err error) {
	job.Records = s.in.records - s.processed
	phase.Usage, err = s.process.Run(job, s.harness.Limit)
	if err != nil {
		return phase, err
	}
	offsets, err := kadm.NewClient(s.harness.client).FetchOffsets(ctx, job.ID)
	if err := errors.Join(err, offsets.Error()); err != nil {
		return phase, err
	}
	phase.Records = -s.processed
	offsets.Each(func(o kadm.OffsetResponse) { phase.Records += o.At })
	s.processed += phase.Records
	s.fastest = max(s.fastest, rate(phase.Records, phase.Wall))
	fmt.Fprintf(s.harness.Progress, "%-18s %9d records %6.2f s %6.2f CPU-s\n",
		name, phase.Records, phase.Wall.Seconds(), phase.CPU.Seconds())
	return phase, nil
}

func (s *snapshotStudy) stored(ctx context.Context) (bytes int64, manifests int, _ error) {
	for object, err := range s.bucket.List(ctx, "") {
		if err != nil {
			return 0, 0, err
		}
		bytes += object.Size
		if strings.Contains(object.Key, "/manifests/") {
			manifests++
		}
	}
	return bytes, manifests, nil
}

// WriteSnapshotCost prints the phases, and what snapshots took from the rate. It fails, and gives
// no cost, if a phase ended before its round of snapshots did, since that would flatter them.
func WriteSnapshotCost(w io.Writer, phases []Phase) error {
	writeHeader(w,
		"Snapshots", "Records a second", "A CPU-second", "Peak MiB", "MiB changed", "MiB uploaded", "For each byte changed")
	perSecond, perCPU := map[bool]float64{}, map[bool]float64{}
	for _, p := range phases {
		perSecond[p.Snapshots] += rate(p.Records, p.Wall)
		perCPU[p.Snapshots] += rate(p.Records, p.CPU)
		changed := p.Records * subject.RowBytes
		writeRow(w, fmt.Sprint(p.Published), fmt.Sprintf("%.0f", rate(p.Records, p.Wall)), fmt.Sprintf("%.0f", rate(p.Records, p.CPU)),
			fmt.Sprintf("%.0f", p.PeakMiB), fmt.Sprint(changed>>20), fmt.Sprint(p.UploadedBytes>>20),
			fmt.Sprintf("%.2f", float64(p.UploadedBytes)/float64(changed)))
	}
	if slices.ContainsFunc(phases, func(p Phase) bool { return p.Snapshots && p.Published < partitions }) {
		return fmt.Errorf("a phase ended before each of the %d tasks had published a snapshot", partitions)
	}
	fmt.Fprintf(w, "\nSnapshots cost %.1f%% of the records a second, and %.1f%% of the records a CPU-second.\n",
		100*(1-perSecond[true]/perSecond[false]), 100*(1-perCPU[true]/perCPU[false]))
	fmt.Fprintln(w, "The first round uploads the whole state. The second is the steady one.")
	return nil
}

// writeSnapshotRestore compares a restore from snapshots with the other systems' from the changelog. It is in no mean.
func writeSnapshotRestore(w io.Writer, results []Result) {
	for _, m := range matches(results, FromSnapshot) {
		if !m.theirs.Verified {
			continue
		}
		ours := m.theirs
		writeHeader(w, "`"+ours.Workload+"`, outside the mean", "CPU-seconds", "The snapshot's share", "Seconds", "The snapshot's share")
		for _, r := range results {
			if r.Workload == ours.Workload && r.Verified {
				writeRow(w, r.System, fmt.Sprintf("%.2f", r.CPUSeconds), fmt.Sprintf("%.3f", ours.CPUSeconds/r.CPUSeconds),
					fmt.Sprintf("%.2f", float64(r.Records)/r.PerSecond), fmt.Sprintf("%.3f", r.PerSecond/ours.PerSecond))
			}
		}
		fmt.Fprintln(w)
	}
}
