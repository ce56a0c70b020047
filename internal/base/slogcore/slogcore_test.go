package slogcore

import (
	"errors"
	"log/slog"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
)

func TestFieldsKeepTheirOrderAndTypes(t *testing.T) {
	var out strings.Builder
	cause, seen := errors.New("no leader"), false
	logger := Logger(slog.NewJSONHandler(&out, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if err, ok := a.Value.Any().(error); ok {
			seen = errors.Is(err, cause)
		}
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}))
	logger.With(zap.String("task", "in_3")).Named("kafka").Warn("retrying", zap.Int64("offset", 7), zap.Error(cause), zap.Error(nil),
		zap.Duration("after", time.Second), zap.Strings("topics", []string{"a", "b"}), zap.Stringer("host", netip.IPv6Loopback()))
	const want = `{"level":"WARN","msg":"retrying","task":"in_3","logger":"kafka","offset":7,"error":"no leader",` +
		`"after":1000000000,"topics":["a","b"],"host":"::1"}` + "\n"
	if out.String() != want || !seen {
		t.Errorf("got %s want %s; the handler saw the error itself: %v", &out, want, seen)
	}
}

func TestTheHandlerChoosesTheLevelAtEachCall(t *testing.T) {
	var out strings.Builder
	var level slog.LevelVar
	logger := Logger(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: &level}))
	for _, least := range []slog.Level{slog.LevelError, slog.LevelDebug} {
		level.Set(least)
		logger.Debug("m")
		logger.Info("m")
		logger.Warn("m")
		logger.Error("m")
	}
	got := strings.Join(regexp.MustCompile(`level=\w+`).FindAllString(out.String(), -1), " ")
	if want := "level=ERROR level=DEBUG level=INFO level=WARN level=ERROR"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheSourceIsTheCallersLine(t *testing.T) {
	var out strings.Builder
	handler := slog.NewTextHandler(&out, &slog.HandlerOptions{AddSource: true})
	func() { Logger(handler).Info("m"); slog.New(handler).Info("m") }() // On one line, for one source.
	sources := regexp.MustCompile(`source=\S+`).FindAllString(out.String(), -1)
	if len(sources) != 2 || sources[0] != sources[1] {
		t.Errorf("the sources are %q, want two alike", sources)
	}
}
