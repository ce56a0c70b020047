package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/control/redrive"
)

// ShowDeadLetters lets the dashboard show the latest records of the application's dead-letter topics,
// with their keys, values and errors. The instance then needs the right to read those topics.
func ShowDeadLetters() Option {
	return Option{func(c *config) error {
		c.deadLetters = true
		return nil
	}}
}

const (
	maxLetters = 20
	// letterOffsets is how far back each partition is read. Transaction markers take up offsets too.
	letterOffsets  = 5 * maxLetters
	maxLetterBytes = 1 << 10
	lettersTimeout = 10 * time.Second
)

type letterReport struct {
	Time int64 `json:"time"`
	// At is the letter's place, and Origin that of the record which failed, if it is known.
	At     string `json:"at"`
	Origin string `json:"origin"`
	// Key and Value are null if the record's are.
	Key   *string `json:"key"`
	Value *string `json:"value"`
	Error string  `json:"error"`
}

// letterReader serves the latest dead letters.
type letterReader struct {
	*handler
	// turn lets one request read at a time, as each has a connection and buffers of its own.
	turn chan struct{}
}

func (l letterReader) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeoutCause(r.Context(), lettersTimeout, errors.New("the brokers have not sent them in time"))
	defer cancel()
	letters, err := l.latest(ctx)
	if err != nil {
		refuse(w, http.StatusServiceUnavailable, "cannot read the dead letters: %v", err)
		return
	}
	respond(w, http.StatusOK, map[string][]letterReport{"letters": letters})
}

func (l letterReader) latest(ctx context.Context) (letters []letterReport, err error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	c, err := l.core.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	err = redrive.ReadLast(ctx, c, l.core.Plan().DeadLetterTopics(), letterOffsets, func(letter redrive.Letter) error {
		// Among letters of one time, the one that was read last comes first.
		letters = slices.Insert(letters, 0, reportLetter(letter))
		slices.SortStableFunc(letters, func(a, b letterReport) int { return cmp.Compare(b.Time, a.Time) })
		letters = letters[:min(len(letters), maxLetters)]
		return nil
	})
	return letters, err
}

func reportLetter(letter redrive.Letter) letterReport {
	return letterReport{
		Time: letter.Time.UnixMilli(), At: placeText(letter.At), Origin: placeText(letter.Origin),
		Key: bytesText(letter.Key), Value: bytesText(letter.Value), Error: shorten(letter.Error),
	}
}

func placeText(p redrive.Place) string {
	if p.Topic == "" {
		return ""
	}
	return fmt.Sprintf("%s, partition %d, offset %d", shorten(p.Topic), p.Partition, p.Offset)
}

// bytesText shows data as text if it is that, and otherwise in hex. No serde is tried, as it may be what failed.
func bytesText(data []byte) *string {
	if data == nil {
		return nil
	}
	binary := func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }
	if text := string(data); utf8.ValidString(text) && !strings.ContainsFunc(text, binary) {
		return new(shorten(text))
	}
	return new(shorten(fmt.Sprintf("0x%x", data[:min(len(data), maxLetterBytes)])))
}

func shorten(text string) string {
	if len(text) <= maxLetterBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxLetterBytes], "") + "…"
}
