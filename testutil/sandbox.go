package testutil

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// Sandbox is a corner of a Kafka cluster for one run of a test or a demo: an id that no other run
// has, topics and groups named after it, and a state directory. It writes input and reads
// results, and deletes what is its own at the end. It is safe for concurrent use.
type Sandbox struct {
	id, brokers, stateDir string
	cluster               *cluster.Cluster
	// embedded is nil on a cluster of the user's.
	embedded *Broker
	// sendErr holds the first failure of a write that nobody has been told of.
	sendErr chan error
}

const (
	sandboxConnectTimeout = 10 * time.Second
	sandboxCleanupTimeout = 10 * time.Second
	sandboxBufferBytes    = 64 << 20
)

// StartSandbox connects to brokers, given as host:port with commas, or starts a
// [Broker] if that is empty. The name starts the sandbox's id.
func StartSandbox(ctx context.Context, name, brokers string) (*Sandbox, error) {
	if err := topology.CheckName("sandbox name", name); err != nil {
		return nil, err
	}
	s := &Sandbox{id: name + "-" + strings.ToLower(rand.Text()[:10]), brokers: brokers, sendErr: make(chan error, 1)}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Sandbox) start(ctx context.Context) (err error) {
	if s.brokers == "" {
		s.embedded, err = StartBroker()
		if err != nil {
			return err
		}
		s.brokers = s.embedded.Addr()
	}
	s.stateDir, err = os.MkdirTemp("", "millrace-"+s.id+"-")
	if err != nil {
		return err
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(s.brokers, ",")...), kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)), kgo.MaxBufferedBytes(sandboxBufferBytes),
	}
	s.cluster, err = cluster.Connect(ctx, options, sandboxConnectTimeout, zap.NewNop())
	return err
}

// ID returns an application id that belongs to the sandbox. [Sandbox.Name] gives more.
func (s *Sandbox) ID() string { return s.id }

// Name returns <id>-<name>, for a topic or an application that belongs to the sandbox.
func (s *Sandbox) Name(name string) string { return s.id + "-" + name }

// Brokers returns the cluster's addresses, for [streams.Brokers].
func (s *Sandbox) Brokers() string { return s.brokers }

// StateDir returns a temporary directory, for [streams.StateDir].
func (s *Sandbox) StateDir() string { return s.stateDir }

// CreateTopics makes the topics that do not exist. They keep records of any age.
func (s *Sandbox) CreateTopics(ctx context.Context, partitions int, names ...string) error {
	if partitions < 1 || partitions > maxPartitions {
		return fmt.Errorf("a topic cannot have %d partitions: use 1 to %d", partitions, maxPartitions)
	}
	for _, name := range names {
		spec := cluster.TopicSpec{Name: name, Partitions: int32(partitions), Configs: map[string]string{"retention.ms": "-1"}}
		if _, err := s.cluster.Create(ctx, spec); err != nil {
			return err
		}
	}
	return nil
}

// Close deletes the topics and groups that are named after the sandbox, and its
// state directory. It leaves all else on the cluster alone. Stop the applications first.
func (s *Sandbox) Close() (err error) {
	if s.cluster != nil {
		if s.embedded == nil {
			err = s.deleteOwn()
		}
		s.cluster.Close()
	}
	if s.embedded != nil {
		s.embedded.Close()
	}
	return errors.Join(err, os.RemoveAll(s.stateDir))
}

func (s *Sandbox) deleteOwn() error {
	ctx, cancel := context.WithTimeout(context.Background(), sandboxCleanupTimeout)
	defer cancel()
	topics, err := s.cluster.Topics(ctx, nil)
	var own []string
	for name := range topics {
		if !strings.HasPrefix(name, s.Name("")) {
			continue
		}
		own = append(own, name)
		if app, found := strings.CutSuffix(name, topology.MetaTopic("")); found {
			_, _ = s.cluster.Admin.DeleteGroup(ctx, app) // One that still has a member, or never had any, expires by itself.
		}
	}
	if len(own) > 0 {
		deleted, deleteErr := s.cluster.Admin.DeleteTopics(ctx, own...)
		err = errors.Join(deleteErr, deleted.Error())
	}
	if err != nil {
		return fmt.Errorf("delete the topics whose names start with %q: %w", s.Name(""), err)
	}
	return nil
}
