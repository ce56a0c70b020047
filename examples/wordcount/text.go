package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const sample = `The river turns the wheel, and the wheel turns the stone.
The stone grinds the grain, and the grain feeds the town.
When the river is low the wheel is slow, but no grain is lost,
and no grain is ground twice.
`

// maxPiece keeps a record well inside Kafka's default limit.
const maxPiece = 256 << 10

// readLines passes on each line of a text in UTF-8 or, with a byte-order mark,
// UTF-16. A very long line comes in pieces, cut between words.
func readLines(name string, in io.Reader, line func(string) error) error {
	scanner := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(encoding.Nop.NewDecoder())))
	scanner.Buffer(nil, maxPiece)
	number, next := 1, 1
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		size, piece, err := bufio.ScanLines(data, atEOF)
		number = next
		if size > 0 {
			next++
		} else if len(data) == maxPiece {
			// The last bytes may be half a character, which would look like a separator.
			size = max(bytes.LastIndexFunc(data[:maxPiece-utf8.UTFMax], func(r rune) bool {
				return r != utf8.RuneError && separates(r)
			}), 0)
			if size > 0 {
				piece = data[:size]
			}
		}
		return size, piece, err
	})
	for scanner.Scan() {
		if !utf8.Valid(scanner.Bytes()) {
			return fmt.Errorf("%s line %d is not UTF-8 text: save the file as UTF-8", name, number)
		} else if bytes.IndexByte(scanner.Bytes(), 0) >= 0 {
			return fmt.Errorf("%s line %d is not UTF-8 text, as it has a NUL byte: remove that, or save the file as UTF-8", name, number)
		}
		if err := line(scanner.Text()); err != nil {
			return err
		}
	}
	if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("%s line %d has a word of over %d bytes: is it a text file?", name, number, maxPiece/2)
	} else if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	return nil
}
