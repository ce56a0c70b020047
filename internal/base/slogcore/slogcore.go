// Package slogcore lets the library, which logs through zap, write to a log/slog handler.
// Package streams calls it.
package slogcore

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Logger returns a logger that writes to a handler. The handler decides which levels are on, at each call.
func Logger(handler slog.Handler) *zap.Logger { return zap.New(core{handler}, zap.AddCaller()) }

type core struct{ handler slog.Handler }

func (c core) Enabled(level zapcore.Level) bool {
	return c.handler.Enabled(context.Background(), levelOf(level))
}

func (c core) With(fields []zapcore.Field) zapcore.Core {
	return core{c.handler.WithAttrs(attributes(fields))}
}

func (c core) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c core) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	var caller uintptr
	if entry.Caller.Defined {
		caller = entry.Caller.PC + 1 // zap gives the address of the call, and slog takes the one that it returns to.
	}
	record := slog.NewRecord(entry.Time, levelOf(entry.Level), entry.Message, caller)
	if entry.LoggerName != "" {
		record.AddAttrs(slog.String("logger", entry.LoggerName))
	}
	record.AddAttrs(attributes(fields)...)
	return c.handler.Handle(context.Background(), record)
}

func (core) Sync() error { return nil }

func levelOf(level zapcore.Level) slog.Level {
	switch {
	case level <= zapcore.DebugLevel:
		return slog.LevelDebug
	case level == zapcore.InfoLevel:
		return slog.LevelInfo
	case level == zapcore.WarnLevel:
		return slog.LevelWarn
	default:
		return slog.LevelError
	}
}

// attributes keeps the fields' order and their values' types. An error stays an error, for a handler that looks inside it.
func attributes(fields []zapcore.Field) []slog.Attr {
	converted := make([]slog.Attr, 0, len(fields))
	for _, field := range fields {
		if field.Type == zapcore.ErrorType {
			converted = append(converted, slog.Any(field.Key, field.Interface))
			continue
		}
		encoder := zapcore.NewMapObjectEncoder()
		field.AddTo(encoder)
		for _, key := range slices.Sorted(maps.Keys(encoder.Fields)) {
			converted = append(converted, slog.Any(key, encoder.Fields[key]))
		}
	}
	return converted
}
