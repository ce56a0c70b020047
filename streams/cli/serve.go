package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/web"
)

// tokenEnv has no flag, because other users of a machine can read a command line.
const tokenEnv = "MILLRACE_WEB_TOKEN"

// server is the HTTP server of the run command, and the value of --listen.
type server struct {
	listen, advertise, tokenFile string
	stores                       []string
	fromCode                     []func(*streams.App) []web.Option
}

func (s *server) String() string { return s.listen }

func (s *server) Type() string { return "string" }

// Set takes an address with no host to be on loopback.
func (s *server) Set(address string) error {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil || port == "" || strings.Trim(port, "0123456789") != "" {
		return errors.New("give a port, or host:port")
	}
	s.listen = net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)
	return nil
}

func (s *server) declare() *pflag.FlagSet {
	f := pflag.NewFlagSet("run", pflag.ContinueOnError)
	f.Var(s, "listen", "serve health, queries and the dashboard on this `[host:]port`; the host is 127.0.0.1 unless given")
	f.StringVar(&s.advertise, "advertise", "", "the `URL` at which other instances reach this one (default: that of --listen)")
	f.StringSliceVar(&s.stores, "expose", nil, "`names` of the stores that may be queried over HTTP")
	f.StringVar(&s.tokenFile, "web-token-file", "", "`file` with the token that HTTP requests must carry; or set "+tokenEnv)
	return f
}

// The limits of a connection.
const (
	readTimeout     = 10 * time.Second
	writeTimeout    = 30 * time.Second
	idleTimeout     = time.Minute
	maxHeaderBytes  = 64 << 10
	serverStopGrace = time.Second
)

// start listens, if it was asked to.
func (s *server) start(app *streams.App) (stop func(), err error) {
	if s.listen == "" {
		if s.advertise != "" || s.tokenFile != "" || len(s.stores) > 0 {
			return nil, errors.New("--advertise, --expose and --web-token-file have no effect alone: give --listen")
		}
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", s.listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	logger := (*runtime.App)(app).Config().Logger
	handler, err := s.handler(app, listener.Addr().(*net.TCPAddr), logger)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	httpServer := &http.Server{
		Handler: handler, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeaderBytes, ErrorLog: zap.NewStdLog(logger),
	}
	logger.Info("listening", zap.String("url", "http://"+listener.Addr().String()+"/"))
	go func() {
		if err := httpServer.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the HTTP server has stopped; processing goes on", zap.Error(err))
		}
	}()
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), serverStopGrace)
		defer cancel()
		_ = httpServer.Shutdown(ctx)
		_ = httpServer.Close()
	}, nil
}

func (s *server) handler(app *streams.App, bound *net.TCPAddr, logger *zap.Logger) (http.Handler, error) {
	var options []web.Option
	if !bound.IP.IsUnspecified() {
		options = append(options, web.Advertise("http://"+bound.String()))
	}
	for _, more := range s.fromCode {
		options = append(options, more(app)...)
	}
	options = append(options, web.Stores(s.stores...))
	if s.advertise != "" {
		options = append(options, web.Advertise(s.advertise))
	}
	token := os.Getenv(tokenEnv)
	if s.tokenFile != "" {
		data, err := os.ReadFile(s.tokenFile)
		if err != nil {
			return nil, fmt.Errorf("--web-token-file: %w", err)
		}
		token = string(data)
	}
	if token != "" || s.tokenFile != "" {
		tokens := strings.Fields(token)
		if len(tokens) == 0 {
			tokens = []string{""} // For package web to refuse.
		}
		options = append(options, web.Token(tokens[0], tokens[1:]...))
	} else if len(s.fromCode) == 0 {
		return nil, errors.New("--listen has no token: put one in --web-token-file or " + tokenEnv)
	}
	handler, err := web.New(app, options...)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w (stores come from --expose, and the token from --web-token-file or %s)", err, tokenEnv)
	}
	if (*runtime.App)(app).Address() == "" {
		logger.Warn("other instances cannot query this one, as it listens on every address and names none: give --advertise")
	}
	return handler, nil
}
