package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/millrace/millrace/examples/flights/flightfile"
)

// maxAirportBytes bounds the file, which is read whole.
const maxAirportBytes = 64 << 20

// columns is what a header row says.
type columns struct {
	separator          rune
	code, state, count int
}

func csvReader(text string, separator rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	// A tab counts as a leading space, so trimming would lose empty fields.
	r.Comma = separator
	r.FieldsPerRecord = -1
	r.TrimLeadingSpace = separator != '\t'
	return r
}

func parseHeader(line string) (c columns, found bool) {
	for _, separator := range ",;\t|" {
		titles, _ := csvReader(strings.ToLower(line), separator).Read()
		for i := range titles {
			titles[i] = strings.TrimSpace(titles[i])
		}
		c = columns{separator: separator, code: slices.Index(titles, "iata"), state: slices.Index(titles, "state"), count: len(titles)}
		if c.code >= 0 && c.state >= 0 {
			return c, true
		}
	}
	return c, false
}

// readAirports passes on each airport once. Lines above the header are ignored.
func readAirports(in io.Reader, visit func(code, state string) error) error {
	var header columns
	var rows strings.Builder
	found := false
	err := flightfile.EachLine(in, func(line string) error {
		if c, isHeader := parseHeader(line); !found || isHeader && c == header {
			header = c
			found = isHeader
			line = "" // An empty line keeps the numbering.
		}
		rows.WriteString(line + "\n")
		if rows.Len() > maxAirportBytes {
			return fmt.Errorf("the file is over %d MiB: is it the airports?", maxAirportBytes>>20)
		}
		return nil
	})
	if err != nil {
		return err
	} else if !found {
		return errors.New("no line names the columns iata and state: add a header row, separated by commas, semicolons, tabs or bars")
	}
	states, r := map[string]string{}, csvReader(rows.String(), header.separator)
	for {
		row, err := r.Read()
		if errors.Is(err, io.EOF) && len(states) == 0 {
			return errors.New("there are no airports below the header: check where the file comes from")
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%w: put the whole field in quotes, and double the quotes inside it", err)
		}
		if err := header.add(states, row, visit); err != nil {
			line, _ := r.FieldPos(0)
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
}

func (c columns) add(states map[string]string, row []string, visit func(code, state string) error) error {
	blank := func(fields []string) bool { return strings.TrimSpace(strings.Join(fields, "")) == "" }
	switch {
	case blank(row):
		return nil
	case len(row) <= max(c.code, c.state) || !blank(row[min(len(row), c.count):]):
		return fmt.Errorf("it has %d fields and the header has %d: fill in the row, and quote any field with a %q in it",
			len(row), c.count, c.separator)
	}
	code, err := flightfile.Name("iata code", row[c.code])
	if err != nil {
		return err
	}
	state, err := flightfile.Name("state", row[c.state])
	switch earlier, repeated := states[code]; {
	case err != nil || earlier == state:
		return err
	case repeated:
		return fmt.Errorf("airport %s is in %s here and in %s above: keep one", code, state, earlier)
	}
	states[code] = state
	return visit(code, state)
}
