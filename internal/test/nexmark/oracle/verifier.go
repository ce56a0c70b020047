package oracle

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

// Verifier checks the output of one run. It is not safe for concurrent use.
type Verifier struct {
	want   *Expected
	parser *parser
	// malformed is the first error that no later record can put right.
	malformed error
	// surplus has how many more times the output has a row than the result does. It has no zeros.
	surplus map[uint64]int32
	// unexpected has the text of some rows that had a surplus, for the error.
	unexpected map[uint64]string

	// The rest is for results whose rows are replaced. Unread has each key's last value since the rows were
	// last counted, so that only that one is parsed. Counted has the hashes of the key's rows in surplus.
	unread  map[string][]byte
	counted map[string][]uint64
	// totals has q12's count for each bidder, and windows the bidder and start of each of its rows.
	totals  map[int64]int64
	windows map[[2]int64]bool
}

const maxUnexpected = 1000

// NewVerifier returns a verifier that has seen no output.
func (e *Expected) NewVerifier() *Verifier {
	v := &Verifier{
		want: e, parser: newParser(e.columns), surplus: make(map[uint64]int32, len(e.hashes)), unexpected: map[uint64]string{},
		unread: map[string][]byte{}, counted: map[string][]uint64{}, totals: map[int64]int64{}, windows: map[[2]int64]bool{},
	}
	for _, hash := range e.hashes {
		v.surplus[hash]--
	}
	return v
}

// Add takes a committed record of the output topic, and keeps neither slice. The records
// of a key must come in order. A nil value is a tombstone.
func (v *Verifier) Add(key, value []byte) {
	add := func(r row) error {
		v.add(r)
		return nil
	}
	switch v.want.query.form {
	case appended:
		v.check(value, v.parser.readJSON(value, false, add))
	case lines:
		v.check(value, v.parser.readLine(value, add))
	case wallClockCounts:
		v.check(value, v.parser.readJSON(value, false, v.addToTotal))
	case updating:
		v.unread[string(key)] = bytes.Clone(value)
	}
}

func (v *Verifier) check(value []byte, err error) {
	if err != nil && v.malformed == nil {
		v.malformed = fmt.Errorf("output record %q: %w", value, err)
	}
}

func (v *Verifier) add(r row) (hash uint64) {
	hash = r.hash()
	if v.count(hash, 1) > 0 && len(v.unexpected) < maxUnexpected {
		v.unexpected[hash] = string(r)
	}
	return hash
}

func (v *Verifier) count(hash uint64, change int32) (surplus int32) {
	surplus = v.surplus[hash] + change
	if surplus == 0 {
		delete(v.surplus, hash)
		delete(v.unexpected, hash)
	} else {
		v.surplus[hash] = surplus
	}
	return surplus
}

// addToTotal replaces a bidder's total with one that includes a window's count.
func (v *Verifier) addToTotal(r row) (err error) {
	var numbers [4]int64
	for i, field := range bytes.Split(r, []byte{separator})[:len(numbers)] {
		numbers[i], err = strconv.ParseInt(string(field), 10, 64)
		if err != nil {
			return err
		}
	}
	bidder, bids, start, end := numbers[0], numbers[1], numbers[2], numbers[3]
	if bids < 1 || start%windowSize != 0 || end != start+windowSize || v.windows[[2]int64{bidder, start}] {
		return fmt.Errorf("the window is empty, is repeated, or is not a tumbling one of %d ms", windowSize)
	}
	v.windows[[2]int64{bidder, start}] = true
	if old, present := v.totals[bidder]; present {
		v.count(row{}.appendValues(bidder, old).hash(), -1)
	}
	v.totals[bidder] += bids
	v.add(row{}.appendValues(bidder, v.totals[bidder]))
	return nil
}

// readUpdates replaces the rows of each key that has had a record.
func (v *Verifier) readUpdates() {
	for key, value := range v.unread {
		for _, hash := range v.counted[key] {
			v.count(hash, -1)
		}
		hashes := v.counted[key][:0]
		if value != nil {
			v.check(value, v.parser.readJSON(value, true, func(r row) error {
				hashes = append(hashes, v.add(r))
				return nil
			}))
		}
		v.counted[key] = hashes
	}
	clear(v.unread)
}

// Err returns nil if the output so far is exactly the query's result. It may be called after any record.
// The call is cheap, but the error's message computes the query again, to show a row that is missing.
func (v *Verifier) Err() error {
	v.readUpdates()
	if v.malformed != nil {
		return v.malformed
	}
	if len(v.surplus) == 0 {
		return nil
	}
	d := &difference{want: v.want}
	for hash, surplus := range v.surplus {
		if surplus < 0 {
			d.missing -= int(surplus)
			d.missingHash = hash
			continue
		}
		d.unexpected += int(surplus)
		if text, kept := v.unexpected[hash]; kept {
			d.unexpectedRow = text
		}
	}
	return d
}

// difference is how an output differs from a result, with one example each way.
type difference struct {
	want                *Expected
	missing, unexpected int
	missingHash         uint64
	unexpectedRow       string
}

func (d *difference) Error() string {
	text := fmt.Sprintf("of %d rows, %d are missing, and %d others are wrong or repeated", d.want.Rows(), d.missing, d.unexpected)
	if d.missing > 0 {
		var missingRow string
		d.want.eachRow(func(r row) {
			if r.hash() == d.missingHash {
				missingRow = string(r)
			}
		})
		text += "\nmissing:" + d.describe(missingRow)
	}
	if d.unexpectedRow != "" {
		text += "\nwrong or repeated:" + d.describe(d.unexpectedRow)
	}
	return text
}

func (d *difference) describe(r string) (text string) {
	values := strings.Split(r, string(separator))
	for i, value := range values[:min(len(values)-1, len(d.want.columns))] {
		text += fmt.Sprintf(" %s=%q", d.want.columns[i], value)
	}
	return text
}
