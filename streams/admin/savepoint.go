package admin

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/admin/savepoint/transfer"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/streams"
)

// ErrDamagedSavepoint is wrapped by the error for a savepoint that is unfinished, cut short or altered.
var ErrDamagedSavepoint = savepoint.ErrDamaged

// SavepointProgress says how far one stage of work on a savepoint has come.
type SavepointProgress struct {
	// Stage is a word or two for people, such as "verify".
	Stage string `json:"stage"`
	// Done reaches Total when the stage ends. They count records, offsets or bytes.
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

func reporter(progress func(SavepointProgress)) func(operation.Progress) {
	if progress == nil {
		return nil
	}
	return func(p operation.Progress) { progress(SavepointProgress(p)) }
}

// SavepointOptions are the settings of work on a savepoint. The zero value is valid.
type SavepointOptions struct {
	// Bucket, if set, holds the savepoint. What the functions call dir is then a prefix in it, which may be empty.
	Bucket *streams.Bucket
	// Live has [CreateSavepoint] save an application that may be running.
	Live bool
	// Drain is for a live savepoint that is to be restored with other numbers of partitions. It is how long the input
	// may be held back while the application works off its repartition topics, and a try that needs longer does not count.
	// Without it they get 300 ms, and what still waits in them is saved.
	Drain time.Duration
	// Wait is how long [CreateSavepoint] waits for the group to empty, unless it is live; see [ResetOptions].
	Wait time.Duration
	// Progress is called on the caller's goroutine, about ten times a second.
	Progress func(SavepointProgress)
}

func locate(bucket *streams.Bucket, dir string) (savepoint.Location, error) {
	return savepoint.Locate((*objectstore.Bucket)(bucket), dir)
}

// SavepointInfo describes a savepoint.
type SavepointInfo struct {
	Application string `json:"application"`
	Cluster     string `json:"cluster"`
	// Created is the moment whose state it holds, or when it was edited.
	Created time.Time `json:"created"`
	// Live is true for a live savepoint. HeldSeconds is how long that held the application's input back.
	Live        bool    `json:"live,omitzero"`
	HeldSeconds float64 `json:"heldSeconds,omitzero"`
	// Checksum is a SHA-256 that covers all of it.
	Checksum string `json:"checksum"`
	// EditedFrom is the checksum of the savepoint of which it is an edit, if it is one.
	EditedFrom string `json:"editedFrom,omitempty"`
	// StreamTime is the latest timestamp that was processed, or zero.
	StreamTime time.Time `json:"streamTime,omitzero"`
	// Offsets are the next records to read.
	Offsets      []Offset          `json:"offsets"`
	Stores       []StoreInfo       `json:"stores"`
	Repartitions []RepartitionInfo `json:"repartitions"`
}

// StoreInfo describes one store of a savepoint.
type StoreInfo struct {
	Name string `json:"name"`
	// Kind, Shape, KeyType and ValueType are in the words of [Check].
	Kind      string `json:"kind"`
	Shape     string `json:"shape,omitempty"`
	KeyType   string `json:"keyType"`
	ValueType string `json:"valueType"`
	// Saved is false for a store with no changelog, which a savepoint cannot hold.
	Saved bool `json:"saved"`
	// Partitions is zero for a bootstrapped store, whose rows a restore places.
	Partitions int `json:"partitions"`
	// Rows and Bytes measure its files. A timer takes two rows.
	Rows  int64 `json:"rows"`
	Bytes int64 `json:"bytes"`
}

// RepartitionInfo describes one repartition topic of a savepoint.
type RepartitionInfo struct {
	// Name leaves out the application id.
	Name       string `json:"name"`
	Partitions int    `json:"partitions"`
	// Waiting counts the records that were yet to be read.
	Waiting int64 `json:"waiting"`
}

func savepointInfo(s *savepoint.Savepoint) *SavepointInfo {
	info := &SavepointInfo{
		Application: s.Application,
		Cluster:     s.Cluster,
		Created:     s.Created,
		Live:        s.Live,
		HeldSeconds: (time.Duration(s.HeldMillis) * time.Millisecond).Seconds(),
		Checksum:    s.Checksum,
		EditedFrom:  s.EditedFrom,
		Stores:      storeInfos(s.Stores),
	}
	if latest := s.StreamTime(); latest != record.NoTime {
		info.StreamTime = time.UnixMilli(latest).UTC()
	}
	for _, input := range s.Inputs {
		for _, position := range input.Positions {
			info.Offsets = append(info.Offsets, Offset{Topic: input.Topic, Partition: position.Partition, Offset: position.Offset})
		}
	}
	for _, r := range s.Repartitions {
		info.Repartitions = append(info.Repartitions, RepartitionInfo{Name: r.Name, Partitions: int(r.Partitions), Waiting: r.Waiting})
	}
	return info
}

func storeInfos(stores []savepoint.Store) (infos []StoreInfo) {
	for _, s := range stores {
		info := StoreInfo{
			Name:       s.Name,
			Kind:       s.Kind,
			Shape:      s.Shape,
			KeyType:    s.Keys,
			ValueType:  s.Values,
			Saved:      s.Logged,
			Partitions: int(s.Partitions),
			Rows:       s.Records(),
		}
		for _, file := range s.Files {
			info.Bytes += file.Bytes
		}
		infos = append(infos, info)
	}
	return infos
}

func transferLimits(config runtime.Config, progress func(SavepointProgress)) transfer.Limits {
	return transfer.Limits{MemoryBytes: config.MemoryBytes, StallTimeout: stallTimeout(config), Progress: reporter(progress)}
}

func savepointTarget(config runtime.Config, at savepoint.Location) transfer.Target {
	return transfer.Target{Location: at, Staging: filepath.Join(config.StateDir, config.ID, "savepoints")}
}

// CreateSavepoint copies an application's state from Kafka to a new directory or prefix:
// its stores and timers, its offsets and clocks, and the records that wait in its
// repartition topics. It saves what was deployed, whatever the topology of app.
//
// Unless the savepoint is live, the application must be stopped, and stay so. A live one is a consistent cut across
// all tasks and instances. It holds their input back for a fraction of a second, whatever the size of their state,
// and tries again through rebalances and outages for a minute or two.
//
// It changes no state. If it is interrupted, the application goes on, and it can be called again with the same directory.
func CreateSavepoint(ctx context.Context, app *streams.App, dir string, options SavepointOptions) (info *SavepointInfo, err error) {
	at, err := locate(options.Bucket, dir)
	switch {
	case err != nil:
		return nil, err
	case options.Drain < 0 || options.Drain > 0 && !options.Live:
		return nil, fmt.Errorf("the drain is %v: give a positive time, and only for a live savepoint", options.Drain)
	}
	err = connect(ctx, app, func(c *cluster.Cluster, config runtime.Config) (err error) {
		var saved *savepoint.Savepoint
		limits, to := transferLimits(config, options.Progress), savepointTarget(config, at)
		if options.Live {
			saved, err = transfer.CreateLive(ctx, c, transfer.Live{Limits: limits, App: config.ID, To: to, Drain: options.Drain})
		} else {
			operation.AwaitStop(ctx, c, config.ID, options.Wait)
			saved, err = transfer.Create(ctx, c, config.ID, config.Plan, to, limits)
		}
		if err == nil {
			info = savepointInfo(saved)
		}
		return err
	})
	return info, err
}

// InspectSavepoint checks every byte of a savepoint, and describes it. It needs no broker.
func InspectSavepoint(ctx context.Context, dir string, options SavepointOptions) (*SavepointInfo, error) {
	at, err := locate(options.Bucket, dir)
	if err != nil {
		return nil, err
	}
	saved, err := at.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer saved.Close()
	meter := operation.NewMeter(ctx, reporter(options.Progress), 0)
	defer meter.Close()
	if err := saved.Verify(meter); err != nil {
		return nil, err
	}
	return savepointInfo(saved), nil
}
