package web

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/runtime"
)

// The page's data is no API, and may change with any release. Instances of different
// releases still read each other's reports, so fields are only ever added.

const (
	reportPath = "/v1/dashboard/instance"
	// reportTimeout keeps one silent instance from freezing the page.
	reportTimeout = 2 * time.Second
	reportsAtOnce = 32
	// listTimeout has the page go by the last listing of the group when the coordinator is silent.
	listTimeout = time.Second
)

type dashboard struct {
	*handler
	topology drawing
}

// report is one instance's numbers. The page makes rates from successive reports.
type report struct {
	// At is the instance's own clock, in Unix milliseconds.
	At        int64        `json:"at"`
	State     string       `json:"state"`
	Paused    bool         `json:"paused"`
	Stalls    []string     `json:"stalls"`
	Digest    string       `json:"digest"`
	Processed int64        `json:"processed"`
	Commits   int64        `json:"commits"`
	Failures  int64        `json:"failures"`
	CommitMs  float64      `json:"commitMs"`
	Received  []int64      `json:"received"`
	Dropped   []dropReport `json:"dropped"`
	Tasks     []taskReport `json:"tasks"`
	// Sampling says that HotKeys is filled in.
	Sampling bool           `json:"sampling"`
	HotKeys  []hotKeyReport `json:"hotKeys"`
	// Input counts the records of users' topics. An earlier release leaves it out.
	Input *int64 `json:"input,omitzero"`
	// UnreachableSince is when Kafka last answered, or zero unless it is out of reach.
	UnreachableSince int64            `json:"unreachableSince"`
	Unreadable       string           `json:"unreadable"`
	Operations       operationsReport `json:"operations"`
}

type dropReport struct {
	Step         string `json:"step"`
	Reason       string `json:"reason"`
	Count        int64  `json:"count"`
	DeadLettered bool   `json:"deadLettered"`
}

type taskReport struct {
	Group      string        `json:"group"`
	Partition  int32         `json:"partition"`
	Role       string        `json:"role"`
	Running    bool          `json:"running"`
	Processed  int64         `json:"processed"`
	InputLag   int64         `json:"inputLag"`
	RestoreLag int64         `json:"restoreLag"`
	EventTime  int64         `json:"eventTime"`
	DiskBytes  int64         `json:"diskBytes"`
	HeldBy     []string      `json:"heldBy"`
	Stores     []storeReport `json:"stores"`
	Clocks     []clockReport `json:"clocks"`
	SnapshotAt int64         `json:"snapshotAt"`
}

type clockReport struct {
	Node     int    `json:"step"`
	Time     int64  `json:"time"`
	Latest   int64  `json:"latest"`
	Pending  int64  `json:"pending"`
	WaitsFor string `json:"waitsFor"`
}

type storeReport struct {
	Name       string         `json:"name"`
	InMemory   bool           `json:"inMemory"`
	DiskBytes  int64          `json:"diskBytes"`
	MemoryRows int64          `json:"memoryRows"`
	Restore    *restoreReport `json:"restore,omitempty"`
}

type restoreReport struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

type hotKeyReport struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Key       string  `json:"key"`
	Share     float64 `json:"share"`
	PerSecond float64 `json:"perSecond"`
}

const maxHotKeys = 20

// report leaves out the error of an instance that has failed, which may quote a record.
func (d *dashboard) report() *report {
	status := d.core.Status()
	r := &report{
		At: time.Now().UnixMilli(), State: string(status.State), Paused: status.Paused,
		Digest: d.topology.Digest, Processed: status.Counts.Processed,
		Commits: status.Commits.Succeeded, Failures: status.Commits.Failed,
		CommitMs: status.Commits.Duration.Seconds() * 1000, Sampling: d.hotKeys,
		UnreachableSince: millis(status.KafkaUnreachableSince),
		Operations:       reportOperations(status, d.core.Config().Snapshots.Bucket != nil),
	}
	if status.Unreadable != nil {
		r.Unreadable = status.Unreadable.Error()
	}
	for _, stall := range status.Stalls {
		r.Stalls = append(r.Stalls, stall.String())
	}
	for _, step := range status.Steps {
		r.Received = append(r.Received, step.Received)
	}
	for _, drop := range status.Counts.Dropped {
		r.Dropped = append(r.Dropped, dropReport{drop.Step, drop.Reason, drop.Count, drop.DeadLettered})
	}
	r.Input = new(d.topology.inputOf(r))
	for _, t := range status.Tasks {
		r.Tasks = append(r.Tasks, reportTask(t))
	}
	if d.hotKeys {
		keys := d.core.HotKeys()
		for _, key := range keys[:min(len(keys), maxHotKeys)] {
			r.HotKeys = append(r.HotKeys, hotKeyReport{key.Topic, key.Task.Partition, key.Key, key.Share, key.PerSecond})
		}
	}
	return r
}

func reportTask(t runtime.TaskStatus) taskReport {
	r := taskReport{
		Group: t.ID.Subtopology, Partition: t.ID.Partition, Role: string(t.Role), Running: t.Running, Processed: t.Processed,
		InputLag: t.InputLag, RestoreLag: t.RestoreLag, EventTime: t.StreamTime, DiskBytes: t.DiskBytes, HeldBy: t.HeldBy,
		SnapshotAt: millis(t.Snapshot.Time),
	}
	for _, clock := range t.Clocks {
		r.Clocks = append(r.Clocks, clockReport(clock))
	}
	for _, s := range t.Stores {
		store := storeReport{Name: s.Name, InMemory: s.InMemory, DiskBytes: s.DiskBytes, MemoryRows: s.MemoryRows}
		if p := s.Restore; p != nil {
			store.Restore = &restoreReport{Done: p.Position - p.From, Total: p.Target - p.From}
		}
		r.Stores = append(r.Stores, store)
	}
	return r
}

// overview is the whole group, as one instance sees it.
type overview struct {
	Application string  `json:"application"`
	Topology    drawing `json:"topology"`
	// Partitions gives the number of tasks of each sub-topology.
	Partitions map[string]int32 `json:"partitions"`
	Instances  []member         `json:"instances"`
	// Problem says why Instances has only this one.
	Problem string `json:"problem,omitempty"`
	// DeadLetterTopics are those of the error policies. LettersShown says that the page may read them.
	DeadLetterTopics []string `json:"deadLetterTopics"`
	LettersShown     bool     `json:"lettersShown"`
}

// member has a report, or the problem with getting one.
type member struct {
	Name    string  `json:"name"`
	Address string  `json:"address"`
	Self    bool    `json:"self"`
	Report  *report `json:"report,omitempty"`
	Problem string  `json:"problem,omitempty"`
}

func (d *dashboard) overview(ctx context.Context) overview {
	o := overview{
		Application: d.core.Config().ID, Topology: d.topology, Partitions: d.ownPartitions(),
		DeadLetterTopics: d.core.Plan().DeadLetterTopics(), LettersShown: d.deadLetters,
	}
	listing, stopListing := context.WithTimeout(ctx, listTimeout)
	defer stopListing()
	peers, err := d.instances(listing)
	if err != nil {
		o.Problem = err.Error()
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	o.Instances = make([]member, len(peers))
	var asking sync.WaitGroup
	slots := make(chan struct{}, reportsAtOnce)
	for i, peer := range peers {
		for _, g := range peer.Profile.Subtopologies {
			o.Partitions[g.Name] = max(o.Partitions[g.Name], g.Tasks)
		}
		slots <- struct{}{}
		asking.Go(func() {
			defer func() { <-slots }()
			o.Instances[i] = d.member(ctx, peer)
		})
	}
	asking.Wait()
	if !slices.ContainsFunc(peers, func(p runtime.Peer) bool { return p.Self }) {
		o.Instances = append(o.Instances, member{Name: "this instance", Address: d.address, Self: true, Report: d.report()})
	}
	return o
}

// ownPartitions gives the sub-topologies' sizes even when the group cannot be listed.
func (d *dashboard) ownPartitions() map[string]int32 {
	partitions := map[string]int32{}
	layout, err := d.core.CurrentLayout()
	if err != nil { // The instance is not running.
		return partitions
	}
	for _, sub := range layout.Subtopologies {
		if !sub.Global {
			partitions[sub.Name] = layout.TaskCount(sub)
		}
	}
	return partitions
}

func (d *dashboard) member(ctx context.Context, peer runtime.Peer) member {
	m := member{Name: peer.Name, Address: peer.Profile.Address, Self: peer.Self}
	if peer.Self {
		m.Report = d.report()
		return m
	}
	data, err := d.getFrom(ctx, peer, reportPath)
	failed, unanswered := errors.AsType[*url.Error](err)
	switch {
	case unanswered && failed.Timeout():
		m.Problem = fmt.Sprintf("it has not answered at %s in %v", m.Address, reportTimeout)
	case unanswered:
		m.Problem = fmt.Sprintf("it cannot be reached at %s (%v)", m.Address, failed.Err)
	case err != nil:
		m.Problem = err.Error()
	case json.Unmarshal(data, &m.Report, jsonStyle) != nil || m.Report == nil || m.Report.State == "":
		m.Report = nil
		m.Problem = fmt.Sprintf("instance %s sent no report: check that it advertises its own handler", peer.Name)
	case m.Report.Input == nil && m.Report.Digest == d.topology.Digest:
		m.Report.Input = new(d.topology.inputOf(m.Report))
	}
	return m
}
