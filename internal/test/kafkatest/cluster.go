// Package kafkatest runs Apache Kafka for tests, and has helpers that work on
// it and on kfake alike.
//
// Most broker tests need only [Brokers]: they run on kfake under `make test`
// and on Apache Kafka under `make test-kafka`. A test that needs security,
// several brokers or a broker to kill starts its own with [StartCluster].
//
// Only tests and harnesses call it.
package kafkatest

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const startTimeout = 3 * time.Minute

// Cluster is Apache Kafka in KRaft mode, on loopback, with its files in a
// temporary directory. Brokers are numbered from zero, and the number is the
// node id. A lone broker is its own controller; several share a controller in
// a process of its own, which outlives any of them. The servers die with the
// process that started them.
//
// Kill, Restart and Stop must not be called concurrently.
type Cluster struct {
	dir        string
	nodes      []*node
	brokers    []*node
	controller *node
}

// Start starts a cluster and waits until every broker serves. The context
// bounds only the start.
func Start(ctx context.Context, cfg Config) (*Cluster, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	classpath, err := Classpath()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "millrace-kafka-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir}
	if err := c.start(ctx, cfg, classpath); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, cfg Config, classpath string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	ports := c.layOut(cfg, classpath)
	err := ports.err
	if err == nil {
		err = c.format(ctx, cfg)
	}
	ports.release()
	if err != nil {
		return err
	}
	for _, n := range c.nodes {
		if err := n.start(); err != nil {
			return err
		}
	}
	for _, broker := range c.brokers {
		if err := c.await(ctx, broker, c.brokers); err != nil {
			return err
		}
	}
	return nil
}

// layOut gives each node its directory and addresses.
func (c *Cluster) layOut(cfg Config, classpath string) *portPicker {
	jvm := slices.Concat([]string{
		"-Xms64m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true",
		"-Djava.io.tmpdir=" + c.dir, // compression libraries unpack here, and a killed JVM leaves them
		"-cp", classpath,
	}, cfg.JVMFlags)
	addNode := func() *node {
		id := len(c.nodes)
		c.nodes = append(c.nodes, &node{id: id, dir: filepath.Join(c.dir, strconv.Itoa(id)), jvm: jvm})
		return c.nodes[id]
	}
	ports := new(portPicker)
	for range cfg.brokerCount() {
		broker := addNode()
		broker.clientAddr, broker.adminAddr = ports.pick(cfg.Port), ports.pick(0)
		c.brokers = append(c.brokers, broker)
	}
	c.controller = c.brokers[0]
	if len(c.brokers) > 1 || cfg.SeparateController {
		c.controller = addNode()
	}
	c.controller.controllerAddr = ports.pick(0)
	return ports
}

func (c *Cluster) format(ctx context.Context, cfg Config) error {
	id := make([]byte, 16)
	rand.Read(id)
	errs := make([]error, len(c.nodes))
	var formatting sync.WaitGroup
	for i, n := range c.nodes {
		formatting.Go(func() { errs[i] = n.format(ctx, cfg, c.controller, base64.RawURLEncoding.EncodeToString(id)) })
	}
	formatting.Wait()
	return errors.Join(errs...)
}

// await waits until broker answers, and lists all of peers as live.
func (c *Cluster) await(ctx context.Context, broker *node, peers []*node) error {
	return poll(ctx, func() (bool, error) {
		for _, n := range append([]*node{c.controller}, peers...) {
			if !n.running() {
				return true, fmt.Errorf("node %d has exited; its log ends:\n%s", n.id, n.logTail())
			}
		}
		live, err := liveBrokers(ctx, broker.adminAddr)
		if err != nil {
			return false, fmt.Errorf("broker %d does not answer: %w; its log ends:\n%s", broker.id, err, broker.logTail())
		}
		for _, peer := range peers {
			if !slices.Contains(live, int32(peer.id)) {
				return false, fmt.Errorf("broker %d has not joined; its log ends:\n%s", peer.id, peer.logTail())
			}
		}
		return true, nil
	})
}

func liveBrokers(ctx context.Context, addr string) ([]int32, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RequestRetries(0))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	metadata, err := kadm.NewClient(client).BrokerMetadata(ctx)
	return metadata.Brokers.NodeIDs(), err
}

// Addrs returns the brokers' client addresses, which have the configured security.
func (c *Cluster) Addrs() []string {
	return c.addrs(func(n *node) string { return n.clientAddr })
}

// AdminAddrs returns addresses of the same brokers that need no TLS or login
// and are exempt from ACLs, for a test to arrange and inspect the cluster.
func (c *Cluster) AdminAddrs() []string {
	return c.addrs(func(n *node) string { return n.adminAddr })
}

func (c *Cluster) addrs(of func(*node) string) []string {
	addrs := make([]string, len(c.brokers))
	for i, broker := range c.brokers {
		addrs[i] = of(broker)
	}
	return addrs
}

// Dir returns the directory that holds, for each node id, ID/server.log and ID/data.
func (c *Cluster) Dir() string { return c.dir }

// PID returns a broker's process id.
func (c *Cluster) PID(broker int) int { return c.brokers[broker].process.Pid }

// Kill sends a broker SIGKILL and waits for it to exit. Its data stays.
func (c *Cluster) Kill(broker int) { c.brokers[broker].kill() }

// Restart starts a broker again on its old data and ports, killing it first if
// it still runs, and waits until it serves. Its replicas may still be catching up.
func (c *Cluster) Restart(ctx context.Context, broker int) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	n := c.brokers[broker]
	n.kill()
	if err := n.start(); err != nil {
		return err
	}
	return c.await(ctx, n, []*node{n})
}

// Stop kills the servers and deletes their files. Calling it again does nothing.
func (c *Cluster) Stop() error {
	for _, n := range c.nodes {
		n.kill()
	}
	return os.RemoveAll(c.dir)
}
