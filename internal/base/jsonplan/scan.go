package jsonplan

import (
	"bytes"
	"encoding/binary"
	"encoding/json/jsontext"
	"math/bits"
	"unicode/utf8"
)

// The functions that read take the text and a position in it, and return the position after what they have read.
// One that cannot vouch for the text returns declined. Given that position, each returns it again.
const declined = -1

const (
	// deepestSkip bounds the nesting of an unknown member, and so the stack.
	deepestSkip = 32
	// mostUnknown bounds the unknown members of one object, whose names are compared in pairs.
	mostUnknown = 48
)

// byteAt returns zero outside the text. No token starts with that.
func byteAt(text []byte, at int) byte {
	if uint(at) < uint(len(text)) {
		return text[at]
	}
	return 0
}

func skipSpace(text []byte, at int) int {
	const spaces = 1<<' ' | 1<<'\n' | 1<<'\r' | 1<<'\t'
	for uint(at) < uint(len(text)) && text[at] <= ' ' && uint64(spaces)>>text[at]&1 != 0 {
		at++
	}
	return at
}

func hasWord(text []byte, at int, word string) bool {
	return at >= 0 && len(text)-at >= len(word) && string(text[at:at+len(word)]) == word
}

func skipWord(text []byte, at int, word string) int {
	if !hasWord(text, at, word) {
		return declined
	}
	return at + len(word)
}

// skipPlain passes over the bytes that stand for themselves in a string: ASCII, but for controls, the quote and the backslash.
func skipPlain(text []byte, at int) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	for ; at+8 <= len(text); at += 8 {
		// Each term sets the top bit of one kind of byte. A borrow can mark others, but only after the first.
		word := binary.LittleEndian.Uint64(text[at : at+8])
		marks := word | (word - ' '*ones) | ((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones)
		if marks&tops != 0 {
			return at + bits.TrailingZeros64(marks&tops)/8
		}
	}
	for at < len(text) && text[at] >= ' ' && text[at] < utf8.RuneSelf && text[at] != '"' && text[at] != '\\' {
		at++
	}
	return at
}

// readString returns a string's content, which may be a part of the text.
func readString(text []byte, at int) (content []byte, next int) {
	if byteAt(text, at) != '"' {
		return nil, declined
	}
	end := skipPlain(text, at+1)
	if byteAt(text, end) == '"' {
		return text[at+1 : end], end + 1
	}
	for end < len(text) && text[end] != '"' {
		if text[end] == '\\' {
			end++
		}
		end = skipPlain(text, end+1)
	}
	if end >= len(text) {
		return nil, declined
	}
	content, err := jsontext.AppendUnquote(make([]byte, 0, end-at), text[at:end+1])
	if err != nil {
		return nil, declined
	}
	return content, end + 1
}

// readName reads a member's name and its colon.
func readName(text []byte, at int) (name []byte, next int) {
	name, at = readString(text, at)
	return name, skipWord(text, skipSpace(text, at), ":")
}

// skipDigits needs at least one.
func skipDigits(text []byte, at int) int {
	end := at
	for byteAt(text, end)-'0' <= 9 {
		end++
	}
	if end == at {
		return declined
	}
	return end
}

func skipNumber(text []byte, at int) int {
	if byteAt(text, at) == '-' {
		at++
	}
	if byteAt(text, at) == '0' {
		at++
	} else {
		at = skipDigits(text, at)
	}
	if byteAt(text, at) == '.' {
		at = skipDigits(text, at+1)
	}
	if c := byteAt(text, at); c == 'e' || c == 'E' {
		at++
		if sign := byteAt(text, at); sign == '+' || sign == '-' {
			at++
		}
		at = skipDigits(text, at)
	}
	return at
}

// enter reads the bracket that opens an object or an array. If it is empty, it reads the closing one too, and more is false.
func enter(text []byte, at int, opening, closing byte) (next int, more bool) {
	if byteAt(text, at) != opening {
		return declined, false
	}
	at = skipSpace(text, at+1)
	if byteAt(text, at) == closing {
		return at + 1, false
	}
	return at, true
}

// advance reads what follows a member or an element: a comma, or the closing bracket.
func advance(text []byte, at int, closing byte) (next int, more bool) {
	at = skipSpace(text, at)
	switch byteAt(text, at) {
	case ',':
		return skipSpace(text, at+1), true
	case closing:
		return at + 1, false
	default:
		return declined, false
	}
}

// skipValue checks a value that no field takes, as strictly as if one did.
func skipValue(text []byte, at, depth int) int {
	if depth > deepestSkip {
		return declined
	}
	switch byteAt(text, at) {
	case '"':
		_, next := readString(text, at)
		return next
	case '{':
		return skipObject(text, at, depth)
	case '[':
		next, more := enter(text, at, '[', ']')
		for more {
			next, more = advance(text, skipValue(text, next, depth+1), ']')
		}
		return next
	case 't':
		return skipWord(text, at, "true")
	case 'f':
		return skipWord(text, at, "false")
	case 'n':
		return skipWord(text, at, "null")
	default:
		return skipNumber(text, at)
	}
}

func skipObject(text []byte, at, depth int) int {
	names := make([][]byte, 0, 12)
	at, more := enter(text, at, '{', '}')
	for more {
		name, next := readName(text, at)
		if !isNewName(names, name) {
			return declined
		}
		names = append(names, name)
		at, more = advance(text, skipValue(text, skipSpace(text, next), depth+1), '}')
	}
	return at
}

// isNewName reports whether an object with those unknown members may have one more. json/v2 refuses a repeated name.
func isNewName(names [][]byte, name []byte) bool {
	for _, earlier := range names {
		if bytes.Equal(earlier, name) {
			return false
		}
	}
	return len(names) < mostUnknown
}
