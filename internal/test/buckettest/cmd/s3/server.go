package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	loopback     = "127.0.0.1"
	bucketName   = "test"
	accessKey    = "millrace"
	startTimeout = 90 * time.Second
)

// server is SeaweedFS's master, volume server, filer and S3 gateway, in one process.
type server struct {
	secret string
	// ports is by the flag that sets each.
	ports   map[string]int
	process *os.Process
	exited  chan struct{}
}

func startServer(ctx context.Context, dir string) (*server, error) {
	weed, err := exec.LookPath("weed")
	if err != nil {
		return nil, fmt.Errorf("%w: install SeaweedFS, as with `micromamba create -p build/seaweedfs -c conda-forge seaweedfs`, "+
			"and put its bin on the PATH", err)
	}
	s := &server{secret: rand.Text(), exited: make(chan struct{})}
	s.ports, err = freePorts("master.port", "master.port.grpc", "volume.port", "volume.port.grpc",
		"filer.port", "filer.port.grpc", "s3.port", "s3.port.grpc")
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command := exec.Command(weed, s.arguments(dir)...)
	// It looks for settings in its working directory and its home, and takes its one identity from the environment.
	command.Dir = dir
	command.Env = []string{"HOME=" + dir, "TMPDIR=" + dir, "AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + s.secret}
	command.Stdout = log
	command.Stderr = log
	if err := command.Start(); err != nil {
		return nil, err
	}
	s.process = command.Process
	go func() {
		defer close(s.exited)
		_ = command.Wait() // Its log says why it ended.
	}()
	if err := s.awaitBucket(ctx); err != nil {
		s.stop()
		text, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("%w; it logged:\n%s", err, text[max(0, len(text)-4000):])
	}
	return s, nil
}

func (s *server) arguments(dir string) []string {
	arguments := []string{
		"-logtostderr=true", "server", "-dir=" + dir, "-ip=" + loopback, "-ip.bind=" + loopback, "-master.telemetry=false",
		"-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=32",
		"-filer", "-filer.localSocket=" + filepath.Join(dir, "filer.sock"),
		"-s3", "-s3.localSocket=" + filepath.Join(dir, "s3.sock"), "-s3.port.iceberg=0", "-s3.iam=false",
	}
	for flag, port := range s.ports {
		arguments = append(arguments, fmt.Sprintf("-%s=%d", flag, port))
	}
	return arguments
}

// freePorts keeps each open until it has them all, so that they differ.
func freePorts(names ...string) (map[string]int, error) {
	ports := map[string]int{}
	for _, name := range names {
		listener, err := net.Listen("tcp", loopback+":0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports[name] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports, nil
}

func (s *server) endpoint(port string) string {
	return fmt.Sprintf("http://%s:%d", loopback, s.ports[port])
}

func (s *server) bucketURL() string {
	// The SDK would otherwise log each response that has no checksum.
	const query = "?region=us-east-1&use_path_style=true&response_checksum_validation=when_required&endpoint="
	return "s3://" + bucketName + query + s.endpoint("s3.port")
}

// awaitBucket makes the bucket by a write through the filer, which needs no signature, and passes once there is a volume to write to.
func (s *server) awaitBucket(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := send(ctx, http.MethodGet, s.endpoint("s3.port")+"/status", "")
		if err == nil {
			err = send(ctx, http.MethodPut, s.endpoint("filer.port")+"/buckets/"+bucketName+"/ready", "ready")
		}
		if err == nil {
			return nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-s.exited:
			return errors.New("SeaweedFS ended at its start")
		case <-ctx.Done():
			return fmt.Errorf("SeaweedFS did not start: %w", err)
		}
	}
}

func send(ctx context.Context, method, url, body string) error {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, url, response.Status)
	}
	return nil
}

// stop does not let it shut down in order, since its files are about to be deleted.
func (s *server) stop() {
	_ = s.process.Kill() // It may have ended already.
	<-s.exited
	// No flag moves these sockets out of /tmp.
	for flag, port := range s.ports {
		if service, isGRPC := strings.CutSuffix(flag, ".port.grpc"); isGRPC {
			_ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", service, port)) // Not every version makes them.
		}
	}
}
