//go:build unix

package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/chaos/fleet"
	"github.com/millrace/millrace/internal/test/chaos/instance"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

// machine is the world of real processes and real brokers.
type machine struct {
	cluster *kafkatest.Cluster
	client  *kgo.Client
	admin   *kadm.Client
}

func (m *machine) Start(program string, in instance.Settings, own any, link *proxy.Link, log *os.File) (fleet.Process, error) {
	settings, err := instance.Encode(in, own)
	if err != nil {
		return nil, err
	}
	listener, err := link.Listen()
	if err != nil {
		return nil, err
	}
	command := exec.Command(program, listener.Addr().String(), settings)
	command.Stdout = log
	command.Stderr = log
	// A shell hangs up on a whole process group when it leaves one with a frozen member.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err = command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	p := &process{os: command.Process, stateDir: in.StateDir, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		p.err = command.Wait()
		_ = listener.Close()
	}()
	return p, nil
}

func (m *machine) KillBroker(ctx context.Context, broker int, down time.Duration, _ []*proxy.Link) error {
	m.cluster.Kill(broker)
	time.Sleep(down)
	if err := m.cluster.Restart(ctx, broker); err != nil {
		return err
	}
	return m.reinstate(ctx)
}

func (m *machine) SetQuota(ctx context.Context, clientID string, _ *proxy.Link, bytesPerSecond int) error {
	quota := []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &clientID}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: float64(bytesPerSecond), Remove: bytesPerSecond == 0}},
	}}
	return m.insist(ctx, "set a quota", func(ctx context.Context) error {
		altered, err := m.admin.AlterClientQuotas(ctx, quota)
		for _, entry := range altered {
			err = errors.Join(err, entry.Err)
		}
		return err
	})
}

// insist repeats a request of the brokers until it passes.
func (m *machine) insist(ctx context.Context, what string, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, kafkatest.Timeout)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		} else if ctx.Err() != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// reinstate waits until every replica is in sync, so that the next kill leaves a
// quorum. Then it hands leadership back, or that kill might hit an idle broker.
func (m *machine) reinstate(ctx context.Context) error {
	return m.insist(ctx, "wait for the brokers to be in sync", func(ctx context.Context) error {
		// The admin client's own listing may be from before the kill.
		metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, m.client)
		if err != nil {
			return err
		}
		for _, topic := range metadata.Topics {
			for _, p := range topic.Partitions {
				if len(p.ISR) < len(p.Replicas) {
					return fmt.Errorf("%s partition %d has only the replicas %v", *topic.Topic, p.Partition, p.ISR)
				}
			}
		}
		_, err = m.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
		return err
	})
}

type process struct {
	os       *os.Process
	stateDir string
	ended    chan struct{}
	err      error
}

// signal can fail only if the process has ended, which Wait reports.
func (p *process) signal(s os.Signal) { _ = p.os.Signal(s) }

func (p *process) Wait() error {
	<-p.ended
	return p.err
}

func (p *process) Stop() { p.signal(syscall.SIGTERM) }

func (p *process) Kill() (string, error) {
	p.signal(syscall.SIGKILL)
	<-p.ended
	return p.stateDir, nil
}

func (p *process) Freeze() func() {
	p.signal(syscall.SIGSTOP)
	return func() { p.signal(syscall.SIGCONT) }
}

func (p *process) Dump() {
	p.signal(syscall.SIGQUIT)
	select {
	case <-p.ended:
	case <-time.After(5 * time.Second):
	}
}
