package cli

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

// settings are the flags that every command takes.
type settings struct {
	flags    *pflag.FlagSet
	id       string
	json     bool
	logLevel string
	security security
	// given holds, for each flag that stands for options, a function that returns them if it was set.
	given []func() []streams.Option
	// mistake is what is wrong with the program's own flags. It fails every command.
	mistake error
}

func newSettings(id string) *settings {
	f := pflag.NewFlagSet(id, pflag.ContinueOnError)
	s := &settings{flags: f}
	f.StringVar(&s.id, "application-id", id, "the application's `id`")
	f.BoolVar(&s.json, "json", false, "print results and logs as JSON")
	f.StringVar(&s.logLevel, "log-level", "", "debug, info, warn or error (default info for run, else warn)")
	s.security.declare(f)
	s.declareSnapshots()

	each(s, f.StringSlice, "brokers", "`host:port` of some brokers, with commas", func(list []string) []streams.Option {
		// Brokers adds to those in code, which may be of another cluster.
		seeds := strings.Fields(strings.Join(list, " "))
		return []streams.Option{streams.Brokers(seeds...), streams.ClientOptions(kgo.SeedBrokers(seeds...))}
	})
	each(s, f.StringToString, "tag", "`name=value` of something that instances fail together with, such as rack=a",
		func(tags map[string]string) []streams.Option {
			return pairs(tags, streams.Tag)
		})
	each(s, f.StringToString, "internal-topic-config", "`name=value` for each internal topic that is created",
		func(configs map[string]string) []streams.Option {
			return pairs(configs, streams.InternalTopicConfig)
		})
	one(s, f.StringSlice, "accept", "`names` of unsafe changes to deploy anyway, as check prints them",
		func(names []string) streams.Option {
			return streams.AcceptChanges(names...)
		})
	one(s, f.Bool, "at-least-once", "turn transactions off", func(on bool) streams.Option {
		if on {
			return streams.AtLeastOnce()
		}
		return streams.Option{}
	})
	one(s, f.Int, "memory-mib", "the memory budget, in MiB", func(mib int) streams.Option {
		return streams.MemoryBudget(min(max(mib, 0), math.MaxInt>>20) << 20)
	})
	one(s, f.String, "shadow", "run muted beside the application with this `id`, until a cut-over", streams.Shadow)
	one(s, f.String, "state-dir", "the `directory` for local state", streams.StateDir)
	one(s, f.String, "instance-id", "this instance's `name`, to keep its tasks through a restart", streams.InstanceID)
	one(s, f.Int, "workers", "how many tasks run at once", streams.Workers)
	one(s, f.Int, "input-rate", "the most input records that the instance takes in a second", streams.InputRate)
	one(s, f.Int, "restore-rate", "the most changelog records that the instance restores in a second", streams.RestoreRate)
	one(s, f.Int, "standbys", "how many other instances keep a copy of each task", streams.Standbys)
	one(s, f.Int, "max-warmups", "how many tasks may be copied to new owners at once", streams.MaxWarmups)
	one(s, f.Int64, "acceptable-lag", "how many changelog offsets a task's new owner may be behind", streams.AcceptableLag)
	one(s, f.Int, "replication-factor", "the replication of internal topics", streams.ReplicationFactor)
	one(s, f.Duration, "commit-interval", "how often work is committed", streams.CommitInterval)
	one(s, f.Duration, "transaction-timeout", "how long writing one commit may take", streams.TransactionTimeout)
	one(s, f.Duration, "session-timeout", "how long an instance may be silent before its tasks move", streams.SessionTimeout)
	one(s, f.Duration, "start-timeout", "how long to wait for a first broker", streams.StartTimeout)
	one(s, f.Duration, "shutdown-timeout", "how long a stop may take", streams.ShutdownTimeout)
	one(s, f.Duration, "stall-timeout", "how long one record may take before it is reported", streams.StallTimeout)
	one(s, f.Duration, "maintenance-interval", "how often topics are purged and checked", streams.MaintenanceInterval)
	one(s, f.Duration, "cleanup-delay", "how long the state of a task that has left is kept", streams.CleanupDelay)
	one(s, f.Duration, "input-idle-after", "how long an idle input holds back event time", streams.InputIdleAfter)
	one(s, f.Duration, "max-upstream-wait", "how long to wait for an upstream task; 0 is no limit", streams.MaxUpstreamWait)
	return s
}

// each declares a flag that stands for options. It has no default of its own, so
// that those of package streams and of the code hold.
func each[T any](s *settings, declare func(string, T, string) *T, name, usage string, options func(T) []streams.Option) {
	var zero T
	value := declare(name, zero, usage)
	s.given = append(s.given, func() []streams.Option {
		if !s.flags.Changed(name) {
			return nil
		}
		return options(*value)
	})
}

func one[T any](s *settings, declare func(string, T, string) *T, name, usage string, option func(T) streams.Option) {
	each(s, declare, name, usage, func(value T) []streams.Option { return []streams.Option{option(value)} })
}

func pairs(values map[string]string, option func(name, value string) streams.Option) (options []streams.Option) {
	for name, value := range values {
		options = append(options, option(name, value))
	}
	return options
}

func envName(flag string) string {
	return "MILLRACE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// readEnvironment fills the flags that were not given. An empty variable is not set.
func (s *settings) readEnvironment() error {
	err := s.mistake
	s.flags.VisitAll(func(flag *pflag.Flag) {
		if value := os.Getenv(envName(flag.Name)); value != "" && !flag.Changed {
			if refusal := s.flags.Set(flag.Name, value); refusal != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", envName(flag.Name), refusal))
			}
		}
	})
	return err
}

// options puts the settings on top of the options from code. A logger from code stays.
func (s *settings) options(logs io.Writer, chatty bool, fromCode []streams.Option) ([]streams.Option, error) {
	if err := s.readEnvironment(); err != nil {
		return nil, err
	}
	logger, loggerErr := s.logger(logs, chatty)
	encryption, tlsErr := s.security.encryption()
	login, saslErr := s.security.login()
	options := slices.Concat([]streams.Option{streams.Logger(logger)}, fromCode, []streams.Option{encryption, login})
	for _, given := range s.given {
		options = append(options, given()...)
	}
	return options, errors.Join(loggerErr, tlsErr, saslErr)
}

// checkGuarantee refuses to run without the exactly-once that a flag has asked for.
func (s *settings) checkGuarantee(app *streams.App) error {
	if flag := s.flags.Lookup("at-least-once"); flag.Changed && flag.Value.String() == "false" && (*runtime.App)(app).Config().AtLeastOnce {
		return errors.New("--at-least-once is false, but the program has streams.AtLeastOnce, which no flag undoes: remove one of the two")
	}
	return nil
}

func (s *settings) logger(to io.Writer, chatty bool) (*zap.Logger, error) {
	level := zapcore.WarnLevel
	if chatty {
		level = zapcore.InfoLevel
	}
	if s.logLevel != "" && level.Set(s.logLevel) != nil {
		return nil, fmt.Errorf("--log-level is %q: use debug, info, warn or error", s.logLevel)
	}
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.ISO8601TimeEncoder
	encoder := zapcore.NewConsoleEncoder(format)
	if s.json {
		encoder = zapcore.NewJSONEncoder(format)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(to)), level)), nil
}
