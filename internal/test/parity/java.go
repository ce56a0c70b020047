package parity

import (
	"bufio"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// answerLimit is how long Java may take over one case, its own start included.
const answerLimit = 2 * time.Minute

// Java is a JVM that answers cases, in the order in which they are sent. One
// goroutine may send while another receives.
type Java struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	answers  *bufio.Reader
	stop     context.CancelFunc
	stateDir string
}

// StartJava starts the peer. With rocksDB it uses Kafka Streams' default stores
// throughout, which is much slower than in-memory ones.
func StartJava(ctx context.Context, classPath string, rocksDB bool) (*Java, error) {
	stateDir, err := scratchDir()
	if err != nil {
		return nil, err
	}
	stores := "memory"
	if rocksDB {
		stores = "rocksdb"
	}
	j := &Java{stateDir: stateDir}
	ctx, j.stop = context.WithCancel(ctx)
	j.cmd = exec.CommandContext(ctx, "java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=off", "-cp", classPath, "Peer", stateDir, stores)
	j.cmd.Stderr = os.Stderr
	requests, inErr := j.cmd.StdinPipe()
	answers, outErr := j.cmd.StdoutPipe()
	err = errors.Join(inErr, outErr)
	if err == nil {
		err = j.cmd.Start()
	}
	if err != nil {
		j.stop()
		return nil, errors.Join(fmt.Errorf("start Java, version 17 or later: %w", err), os.RemoveAll(stateDir))
	}
	j.answers = bufio.NewReader(answers)
	j.requests = requests
	return j, nil
}

// scratchDir prefers memory, because Java's driver syncs its files after each record.
func scratchDir() (string, error) {
	if dir, err := os.MkdirTemp("/dev/shm", "parity"); err == nil {
		return dir, nil
	}
	return os.MkdirTemp("", "parity")
}

// Send asks for a case's answer. It blocks while Java is behind.
func (j *Java) Send(c Case) error {
	line, err := marshal(map[string]any{"program": c.Program, "watch": assemble(c).watch, "events": c.Events})
	if err == nil {
		_, err = j.requests.Write(append(line, '\n'))
	}
	return err
}

// Receive returns the next answer.
func (j *Java) Receive() (answer Answer, err error) {
	defer time.AfterFunc(answerLimit, j.stop).Stop()
	line, err := j.answers.ReadBytes('\n')
	if err != nil {
		return answer, fmt.Errorf("the JVM ended, or gave no answer in %v: %w", answerLimit, err)
	}
	return answer, json.Unmarshal(line, &answer)
}

// Close ends the JVM and removes its files.
func (j *Java) Close() error {
	_ = j.requests.Close()
	// Left to end by itself, it removes the library that RocksDB unpacked.
	defer time.AfterFunc(5*time.Second, j.stop).Stop()
	defer j.stop()
	_, _ = io.Copy(io.Discard, j.answers)
	_ = j.cmd.Wait()
	return os.RemoveAll(j.stateDir)
}
