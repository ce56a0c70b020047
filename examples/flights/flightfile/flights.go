// Package flightfile reads flights from JSON lines, as people and programs write them, for the examples that take such a file.
package flightfile

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
)

// Flight is one line of a file. Of its destination and its delay, it has only the [Detail] that was asked for.
type Flight struct {
	Time                time.Time
	Origin, Destination string
	// Delay is in minutes.
	Delay int64
}

// Detail is the field that each flight must have besides a time and an origin.
type Detail string

// The details.
const (
	Delay       Detail = "delay"
	Destination Detail = "destination"
)

// scalar is a JSON string or number, as text. Null is empty.
type scalar string

func (s *scalar) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	token, err := in.ReadToken()
	switch {
	case err != nil || token.Kind() == 'n':
		return err
	case token.Kind() != '"' && token.Kind() != '0':
		return errors.New("use a string or a number")
	}
	*s = scalar(strings.TrimSpace(token.String()))
	return nil
}

// maxDelay, in minutes, keeps every total far from overflow.
const maxDelay = 1_000_000

// Read passes on the flights in the order of the file.
func Read(in io.Reader, dates DateOrder, detail Detail, visit func(Flight) error) error {
	empty := true
	err := EachLine(in, func(line string) error {
		if strings.TrimSpace(line) == "" {
			return nil
		}
		f, err := parseFlight(line, dates, detail)
		if err != nil {
			return err
		}
		empty = false
		return visit(f)
	})
	if err == nil && empty {
		return errors.New("there are no flights: check where the file comes from")
	}
	return err
}

func parseFlight(line string, dates DateOrder, detail Detail) (f Flight, err error) {
	fields, err := detail.fields(line)
	if err != nil {
		return f, fmt.Errorf("it is not one JSON object with a time, an origin and a %s: %w", detail, err)
	}
	f.Time, err = parseTime(string(fields.Time), dates)
	if err != nil {
		return f, err
	}
	f.Origin, err = Name("origin", string(fields.Origin))
	if err != nil {
		return f, err
	}
	if detail == Destination {
		f.Destination, err = Name("destination", string(fields.Detail))
	} else {
		f.Delay, err = parseDelay(string(fields.Detail))
	}
	return f, err
}

// spelling is the fields of a line that are used.
type spelling struct{ Time, Origin, Detail scalar }

// fields reads a line. Other fields may be of any type and in any encoding: they are not used.
func (d Detail) fields(line string) (spelling, error) {
	options := json.JoinOptions(json.MatchCaseInsensitiveNames(true), jsontext.AllowInvalidUTF8(true))
	if d == Destination {
		var fields struct{ Time, Origin, Destination scalar }
		err := json.Unmarshal([]byte(line), &fields, options)
		return spelling{fields.Time, fields.Origin, fields.Destination}, err
	}
	var fields struct{ Time, Origin, Delay scalar }
	err := json.Unmarshal([]byte(line), &fields, options)
	return spelling{fields.Time, fields.Origin, fields.Delay}, err
}

func parseDelay(given string) (int64, error) {
	if given == "" {
		return 0, errors.New("the delay is missing")
	}
	text := strings.ReplaceAll(given, "\u2212", "-")
	delay, err := strconv.ParseFloat(text, 64)
	// 1.000 is a thousand in much of the world.
	_, decimals, _ := strings.Cut(text, ".")
	if err != nil || delay != math.Trunc(delay) || math.Abs(delay) > maxDelay || decimals == "000" {
		return 0, fmt.Errorf("the delay is %q: use whole minutes, up to %d, with no separators", given, maxDelay)
	}
	return int64(delay), nil
}
