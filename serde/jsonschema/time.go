package jsonschema

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	validator "github.com/santhosh-tekuri/jsonschema/v6"
)

// The formats "date-time" and "time" are RFC 3339's, but producers use them for all of
// ISO 8601: Java's LocalDateTime and Python's naive datetime have no zone, and Jackson
// writes +0000.

// clockText holds the hour and minute, the second, the fraction and the offset's hour and minute.
var clockText = regexp.MustCompile(`^(\d\d:\d\d)(?::(\d\d)(\.\d+)?)?(?:[Zz]|([+-]\d\d)(?::?(\d\d))?)?$`)

// parseClock gives a time with no zone in UTC, so it keeps its wall clock, as an Avro local timestamp does.
func parseClock(date, clock string) (time.Time, error) {
	parts := clockText.FindStringSubmatch(clock)
	if parts == nil {
		return time.Time{}, errors.New("it is not like 10:15:30Z")
	}
	second := cmp.Or(parts[2], "00")
	leap := time.Duration(0)
	if second == "60" {
		second = "59"
		leap = time.Second
	}
	zone := "Z"
	if parts[4] != "" {
		zone = parts[4] + ":" + cmp.Or(parts[5], "00")
	}
	at, err := time.Parse(time.RFC3339Nano, date+"T"+parts[1]+":"+second+parts[3]+zone)
	return at.Add(leap), err
}

func parseDateTime(text string) (time.Time, error) {
	const dateSize = len(time.DateOnly)
	if len(text) <= dateSize || !strings.ContainsAny(text[dateSize:dateSize+1], "Tt ") {
		return time.Time{}, errors.New("it is not like 2025-05-01T10:15:30Z")
	}
	return parseClock(text[:dateSize], text[dateSize+1:])
}

func registerTimeFormats(compiler *validator.Compiler) {
	for name, parse := range map[string]func(string) (time.Time, error){
		"date-time": parseDateTime,
		"time":      func(text string) (time.Time, error) { return parseClock("2000-01-01", text) },
	} {
		compiler.RegisterFormat(&validator.Format{Name: name, Validate: func(value any) (err error) {
			if text, ok := value.(string); ok { // A format says nothing of other types.
				_, err = parse(text)
			}
			return err
		}})
	}
}

// withISOTimes adds the reading of those forms into a time.Time, after any unmarshalers of the user's.
func withISOTimes(options json.Options) json.Options {
	own, _ := json.GetOption(options, json.WithUnmarshalers)
	times := json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, at *time.Time) error {
		if decoder.PeekKind() != '"' {
			return errors.ErrUnsupported // The default takes over.
		}
		token, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		*at, err = parseDateTime(token.String())
		if err != nil {
			return fmt.Errorf("%.80q is not a date-time: %.200w", token.String(), err)
		}
		return nil
	})
	return json.JoinOptions(options, json.WithUnmarshalers(json.JoinUnmarshalers(own, times)))
}
