package typedstore

import (
	"encoding/binary"

	"github.com/millrace/millrace/internal/storage/bytestore"
)

const (
	// sweepsPerRetention spaces sweeps out, so that most writes open no iterator.
	sweepsPerRetention = 8
	// expiryBatch bounds the expiry rows that one sweep takes up.
	expiryBatch = 1024
	// expiryKeyStart is where the key starts in an expiry row.
	expiryKeyStart = 1 + 8
)

func expiryKey(dst []byte, time int64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, expiryRow), uint64(time))
}

// expireAt asks for the key in keyBuf to be pruned once the history starts at time.
func (s *AnyVersioned) expireAt(time int64) error {
	s.rowBuf = append(expiryKey(s.rowBuf[:0], time), s.keyBuf[1:]...)
	return s.bytes.Put(s.rowBuf, nil, time)
}

// Expire removes a batch of the versions that no read can reach any more.
func (s *AnyVersioned) Expire() error {
	horizon := s.keptFrom()
	if horizon-s.swept.Get() <= s.retention/sweepsPerRetention {
		return nil
	}
	done := 0
	for row, err := range s.bytes.Scan(bytestore.Span{From: expiryKey(nil, s.swept.Get()), To: expiryKey(nil, horizon)}) {
		if err != nil {
			return err
		}
		done++
		if done > expiryBatch {
			s.swept.Set(row.Time)
			return nil
		}
		if err := s.prune(row.Key[expiryKeyStart:], row.Time); err != nil {
			return err
		}
		if err := s.bytes.Delete(row.Key, s.clock.Now()); err != nil {
			return err
		}
	}
	s.swept.Set(horizon)
	return nil
}

// prune removes a key's versions from before a time, and a deletion that ends them.
func (s *AnyVersioned) prune(key []byte, before int64) error {
	for row, err := range s.bytes.Scan(historySpan(key, 0, before-1, false)) {
		if err == nil {
			err = s.bytes.Delete(row.Key, s.clock.Now())
		}
		if err != nil {
			return err
		}
	}
	s.rowBuf = append(append(s.rowBuf[:0], latestRow), key...)
	latest, found, err := s.bytes.Get(s.rowBuf)
	if err != nil || !found || latest.Time > before || len(latest.Value) != 1 || latest.Value[0] != deletedVersion {
		return err
	}
	return s.bytes.Delete(s.rowBuf, s.clock.Now())
}
