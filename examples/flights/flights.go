package main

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

type flight struct {
	time   time.Time
	origin string
	delay  int64
}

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

// readFlights passes on the flights in the order of the file.
func readFlights(in io.Reader, dates dateOrder, visit func(flight) error) error {
	empty := true
	err := eachLine(in, func(line string) error {
		if strings.TrimSpace(line) == "" {
			return nil
		}
		f, err := parseFlight(line, dates)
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

func parseFlight(line string, dates dateOrder) (f flight, err error) {
	var fields struct{ Time, Origin, Delay scalar }
	// Other fields may be in any encoding: they are not used.
	if err := json.Unmarshal([]byte(line), &fields, json.MatchCaseInsensitiveNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return f, fmt.Errorf("it is not one JSON object with a time, an origin and a delay: %w", err)
	}
	f.time, err = parseTime(string(fields.Time), dates)
	if err != nil {
		return f, err
	}
	f.origin, err = name("origin", string(fields.Origin))
	if err != nil {
		return f, err
	}
	if fields.Delay == "" {
		return f, errors.New("the delay is missing")
	}
	text := strings.ReplaceAll(string(fields.Delay), "\u2212", "-")
	delay, err := strconv.ParseFloat(text, 64)
	// 1.000 is a thousand in much of the world.
	_, decimals, _ := strings.Cut(text, ".")
	if err != nil || delay != math.Trunc(delay) || math.Abs(delay) > maxDelay || decimals == "000" {
		return f, fmt.Errorf("the delay is %q: use whole minutes, up to %d, with no separators", fields.Delay, maxDelay)
	}
	f.delay = int64(delay)
	return f, nil
}
