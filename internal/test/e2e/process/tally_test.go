package process

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/web"
)

const (
	tallyStore = "tallies"
	token      = "a-token-for-the-tests"
	// holdSignal keeps every later transaction of a child from ending.
	holdSignal = syscall.SIGUSR1
)

var stamps atomic.Int64

// stamp makes a tally of one record: its count, the process, and a number that the
// process uses once. So work that is aborted and done again never has the same value.
func stamp(string) string { return fmt.Sprint(1, os.Getpid(), stamps.Add(1)) }

func addTallies(total, one string) string {
	_, stamped, _ := strings.Cut(one, " ")
	return fmt.Sprint(countOf(total)+1, " ", stamped)
}

// countOf is zero for what is no tally.
func countOf(tally string) int {
	text, _, _ := strings.Cut(tally, " ")
	count, _ := strconv.Atoi(text)
	return count
}

func (p *process) wrote(tally string) bool {
	return strings.Contains(tally, fmt.Sprintf(" %d ", p.command.Process.Pid))
}

func holdCommitsOnSignal(tap *kafkatest.Tap) streams.Option {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, holdSignal)
	go func() {
		<-signals
		tap.On(kafkatest.Delay, kmsg.EndTxn)
	}()
	return streams.ClientOptions(tap.Option())
}

// serve answers for the tallies until the process ends.
func serve(app *streams.App) (address string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	address = "http://" + listener.Addr().String()
	handler, err := web.New(app, web.Token(token), web.Stores(tallyStore), web.Advertise(address))
	if err != nil {
		return "", err
	}
	go func() { _ = (&http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}).Serve(listener) }()
	return address, nil
}
