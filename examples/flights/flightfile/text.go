package flightfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

const maxLine = 1 << 20

// EachLine passes on the lines of a text in UTF-8 or, with a byte-order mark,
// UTF-16, whichever way they end. It adds the line's number to an error.
func EachLine(in io.Reader, visit func(line string) error) error {
	scanner := bufio.NewScanner(transform.NewReader(in, utf.BOMOverride(encoding.Nop.NewDecoder())))
	scanner.Buffer(nil, maxLine)
	scanner.Split(splitLines)
	number := 1
	for ; scanner.Scan(); number++ {
		if bytes.IndexByte(scanner.Bytes(), 0) >= 0 {
			return fmt.Errorf("line %d has a NUL byte: remove it, or save the file as UTF-8", number)
		}
		// Files that were joined end to end have a mark at each seam.
		if err := visit(strings.TrimPrefix(scanner.Text(), "\ufeff")); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over %d bytes: put each record on a line of its own", number, maxLine)
	}
	return scanner.Err()
}

func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0 || data[end] == '\n' || bytes.HasPrefix(data[end:], []byte("\r\n")):
		return bufio.ScanLines(data, atEOF)
	case end == len(data)-1 && !atEOF:
		return 0, nil, nil // A line feed may follow.
	default:
		return end + 1, data[:end], nil
	}
}

// Name gives an airport's code or a state one spelling, in capitals and with no dots,
// so that "n.y." and "NY" are one group. It must fit in one column of the output.
func Name(what, text string) (string, error) {
	if !utf8.ValidString(text) {
		return "", fmt.Errorf("the %s %q is not UTF-8: save the file as UTF-8", what, text)
	}
	text = strings.TrimSpace(strings.ToUpper(strings.ReplaceAll(norm.NFKC.String(text), ".", "")))
	switch {
	case text == "":
		return "", fmt.Errorf("the %s is missing", what)
	case strings.ContainsFunc(text, unicode.IsControl):
		return "", fmt.Errorf("the %s %q has a tab or a line break in it", what, text)
	}
	return text, nil
}
