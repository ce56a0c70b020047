package parity

import (
	"bufio"
	"compress/gzip"
	"encoding/json/v2"
	"errors"
	"io"
)

// Recording is a case with the answer that Java gave.
type Recording struct {
	Case Case   `json:"case"`
	Java Answer `json:"java"`
}

// Record writes Java's answers to the cases, as gzipped lines of JSON.
func Record(java *Java, cases []Case, to io.Writer) error {
	zipped := gzip.NewWriter(to)
	err := java.Each(cases, func(c Case, answer Answer) error {
		line, err := marshal(Recording{Case: c, Java: answer})
		if err == nil {
			_, err = zipped.Write(append(line, '\n'))
		}
		return err
	})
	return errors.Join(err, zipped.Close())
}

// ReadRecordings reads what [Record] wrote.
func ReadRecordings(from io.Reader) (recordings []Recording, err error) {
	zipped, err := gzip.NewReader(from)
	if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(zipped)
	for lines.Buffer(nil, 16<<20); lines.Scan(); {
		var r Recording
		if err := json.Unmarshal(lines.Bytes(), &r); err != nil {
			return nil, err
		}
		recordings = append(recordings, r)
	}
	return recordings, lines.Err()
}
