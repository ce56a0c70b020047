// Package flaky makes an object store fail as buckets do. Only tests import it.
package flaky

import (
	"context"
	"errors"
	"io"
	"iter"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/storage/objectstore"
)

// ErrInjected is the error of every fault.
var ErrInjected = errors.New("the bucket failed on purpose")

// Faults gives the chance of each fault in one request, from 0 to 1.
type Faults struct {
	// Fail is an error. Half come after a write has taken effect, or part of the way through a read or a listing.
	Fail float64
	// Hang is no answer for HangFor, and then an error. If HangFor is zero, it lasts until the request's context ends.
	Hang    float64
	HangFor time.Duration
	// Corrupt flips a bit of what a Get returns, with no error.
	Corrupt float64
}

// Store is a store with faults.
type Store struct {
	inner objectstore.Store

	mu       sync.Mutex
	random   *rand.Rand
	faults   Faults
	injected int
}

// New wraps a store.
func New(inner objectstore.Store, seed uint64, faults Faults) *Store {
	return &Store{inner: inner, random: rand.New(rand.NewPCG(seed, seed)), faults: faults}
}

// Set changes the faults of the requests that start from now on.
func (s *Store) Set(faults Faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = faults
}

// Injected counts the faults so far.
func (s *Store) Injected() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.injected
}

type fault int

const (
	none fault = iota
	failBefore
	failAfter
	hang
	corrupt
)

func (s *Store) draw(read bool) (fault, time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f, roll, drawn := s.faults, s.random.Float64(), none
	switch {
	case roll < f.Fail/2:
		drawn = failBefore
	case roll < f.Fail:
		drawn = failAfter
	case roll < f.Fail+f.Hang:
		drawn = hang
	case read && roll < f.Fail+f.Hang+f.Corrupt:
		drawn = corrupt
	}
	if drawn != none {
		s.injected++
	}
	return drawn, f.HangFor
}

// begin returns the request's fault, and an error if that keeps the request from the store.
func (s *Store) begin(ctx context.Context, read bool) (fault, error) {
	drawn, hangFor := s.draw(read)
	if drawn == failBefore {
		return drawn, ErrInjected
	}
	if drawn != hang {
		return drawn, nil
	}
	var over <-chan time.Time
	if hangFor > 0 {
		over = time.After(hangFor)
	}
	select {
	case <-over:
		return drawn, ErrInjected
	case <-ctx.Done():
		return drawn, ctx.Err()
	}
}

func (s *Store) do(ctx context.Context, request func() error) error {
	drawn, err := s.begin(ctx, false)
	if err == nil {
		err = request()
	}
	if err == nil && drawn == failAfter {
		return ErrInjected
	}
	return err
}

// Put implements [objectstore.Store].
func (s *Store) Put(ctx context.Context, key string, content io.Reader) error {
	return s.do(ctx, func() error { return s.inner.Put(ctx, key, content) })
}

// Delete implements [objectstore.Store].
func (s *Store) Delete(ctx context.Context, key string) error {
	return s.do(ctx, func() error { return s.inner.Delete(ctx, key) })
}

// Stat implements [objectstore.Store].
func (s *Store) Stat(ctx context.Context, key string) (object objectstore.Object, err error) {
	err = s.do(ctx, func() (err error) {
		object, err = s.inner.Stat(ctx, key)
		return err
	})
	return object, err
}

// List implements [objectstore.Store].
func (s *Store) List(ctx context.Context, prefix string) iter.Seq2[objectstore.Object, error] {
	return func(yield func(objectstore.Object, error) bool) {
		drawn, err := s.begin(ctx, false)
		if err != nil {
			yield(objectstore.Object{}, err)
			return
		}
		for object, err := range s.inner.List(ctx, prefix) {
			if !yield(object, err) || err != nil {
				return
			}
			if drawn == failAfter {
				break
			}
		}
		if drawn == failAfter {
			yield(objectstore.Object{}, ErrInjected)
		}
	}
}

// Get implements [objectstore.Store].
func (s *Store) Get(ctx context.Context, key string) (io.ReadCloser, error) {
	drawn, err := s.begin(ctx, true)
	if err != nil {
		return nil, err
	}
	content, err := s.inner.Get(ctx, key)
	if err != nil || drawn == none {
		return content, err
	}
	return &spoilt{ReadCloser: content, fault: drawn}, nil
}

// spoilt has its fault in the middle of its first read.
type spoilt struct {
	io.ReadCloser
	fault fault
}

func (s *spoilt) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	if s.fault == failAfter {
		return n / 2, ErrInjected
	}
	if s.fault == corrupt && n > 0 {
		p[n/2] ^= 1
		s.fault = none
	}
	return n, err
}
