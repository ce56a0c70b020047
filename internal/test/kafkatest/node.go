package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

const (
	propertiesFile = "server.properties"
	keystoreFile   = "keystore.pem"
	truststoreFile = "truststore.pem"
	logFile        = "server.log"
)

// node is one Kafka server: a broker, the controller, or both.
type node struct {
	id  int
	dir string
	jvm []string // the arguments that precede the main class

	// An address is empty if the node lacks the role.
	clientAddr, adminAddr, controllerAddr string

	process *os.Process
	exited  chan struct{}
}

func (n *node) path(name string) string { return filepath.Join(n.dir, name) }

// format writes the node's configuration and prepares its storage.
func (n *node) format(ctx context.Context, cfg Config, controller *node, clusterID string) error {
	files := map[string][]byte{propertiesFile: encodeProperties(cfg.properties(n, controller))}
	if cfg.TLS != nil {
		files[keystoreFile] = slices.Concat(cfg.TLS.Server.KeyPEM, cfg.TLS.Server.CertPEM)
		files[truststoreFile] = cfg.TLS.AuthorityPEM
	}
	if err := os.MkdirAll(n.dir, 0o700); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(n.path(name), content, 0o600); err != nil {
			return err
		}
	}
	args := slices.Concat(n.jvm, []string{
		"kafka.tools.StorageTool", "format", "--cluster-id=" + clusterID, "--config", n.path(propertiesFile),
	})
	if n == controller {
		args = append(args, cfg.scramArguments()...)
	}
	if out, err := exec.CommandContext(ctx, "java", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("format the storage of node %d with Java 17 or later: %w\n%s", n.id, err, out)
	}
	return nil
}

func (n *node) start() error {
	log, err := os.OpenFile(n.path(logFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	server := exec.Command("java", slices.Concat(n.jvm, []string{"kafka.Kafka", n.path(propertiesFile)})...)
	server.Stdout = log
	server.Stderr = log
	if err := server.Start(); err != nil {
		return fmt.Errorf("start node %d: %w", n.id, err)
	}
	release, err := tieToThisProcess(server.Process)
	if err != nil {
		return errors.Join(err, server.Process.Kill(), server.Wait())
	}
	exited := make(chan struct{})
	n.process = server.Process
	n.exited = exited
	go func() {
		_ = server.Wait() // being killed is the usual way out; the log explains any other
		release()
		close(exited)
	}()
	return nil
}

// tieToThisProcess kills child when this process ends, however it ends: a
// shell waits on a pipe whose other end only this process holds. Call release
// once the child has exited.
func tieToThisProcess(child *os.Process) (release func(), err error) {
	watcher := exec.Command("sh", "-c", `trap '' HUP INT TERM; read -r _; kill -9 "$0"`, strconv.Itoa(child.Pid))
	if _, err := watcher.StdinPipe(); err != nil {
		return nil, err
	}
	if err := watcher.Start(); err != nil {
		return nil, fmt.Errorf("start the shell that ends Kafka with this process: %w", err)
	}
	return func() {
		_ = watcher.Process.Kill()
		_ = watcher.Wait()
	}, nil
}

func (n *node) running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return n.process != nil
	}
}

func (n *node) kill() {
	if n.running() {
		_ = n.process.Kill() // fails only if it has just exited
		<-n.exited
	}
}

func (n *node) logTail() string {
	const limit = 4 << 10
	log, err := os.ReadFile(n.path(logFile))
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-limit):])
}

// portPicker finds free loopback ports, and holds them until release so that none is picked twice.
type portPicker struct {
	held []net.Listener
	err  error
}

// pick returns the address of port, or of a free port if that is zero. Free
// ports come from below the ephemeral range, so that no outgoing connection
// takes one while its broker is down.
func (p *portPicker) pick(port int) string {
	if p.err != nil {
		return ""
	}
	var listener net.Listener
	var err error
	if port != 0 {
		listener, err = listen(port)
	} else {
		for range 100 {
			listener, err = listen(12000 + rand.IntN(20000))
			if err == nil {
				break
			}
		}
	}
	if err != nil {
		p.err = fmt.Errorf("reserve a port for Kafka: %w", err)
		return ""
	}
	p.held = append(p.held, listener)
	return listener.Addr().String()
}

func (p *portPicker) release() {
	for _, listener := range p.held {
		_ = listener.Close()
	}
}

func listen(port int) (net.Listener, error) {
	return net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
}
