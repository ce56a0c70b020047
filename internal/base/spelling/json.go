package spelling

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"hash/fnv"
	"regexp"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// IsPlainJSON reports whether a key has a layout that [Watch.NoteJSON] has seen, and
// found to be our own. It spares most keys the cost of being encoded again.
func (w *Watch) IsPlainJSON(key []byte) bool {
	_, known := w.plainLayouts[scan(key).layout]
	return known
}

// NoteJSON records the habits of a JSON key. Own is how we write the same key.
func (w *Watch) NoteJSON(topic string, key, own []byte) error {
	text := scan(key)
	for _, habit := range slices.Concat(text.habits(), memberHabits(key, own)) {
		if err := w.Note(topic, habit.name, habit.form); err != nil {
			return err
		}
	}
	if bytes.Equal(key, own) {
		if len(w.plainLayouts) < maxRemembered {
			w.plainLayouts[text.layout] = struct{}{}
		}
		return nil
	}
	// A member that we ignore may vary within one producer's keys.
	if earlier, seen := w.written[hash(own)]; seen && earlier != hash(key) {
		return conflict("the key %.200s on topic %q was also written as other bytes", key, topic)
	}
	if len(w.written) == maxRemembered {
		clear(w.written)
	}
	w.written[hash(own)] = hash(key)
	return nil
}

// NoteWrapped is [Watch.NoteJSON] for a key that holds its schema, as Kafka Connect's may.
func (w *Watch) NoteWrapped(topic string, schema, key, own []byte) error {
	if err := w.Note(topic, "schema", fmt.Sprintf("with one schema inside (%08x)", uint32(hash(schema)))); err != nil {
		return err
	}
	return w.NoteJSON(topic, key, own)
}

func hash(data []byte) uint64 {
	h := fnv.New64a()
	_, _ = h.Write(data) // It never fails.
	return h.Sum64()
}

type habit struct{ name, form string }

func either(name string, present bool) habit {
	if present {
		return habit{name, "with " + name}
	}
	return habit{name, "without " + name}
}

// scanned is what one pass over a JSON text shows.
type scanned struct {
	// layout is a hash of the text without its values, and of the two flags.
	layout uint64
	// afterColon and afterComma are the bytes after the first of each, or zero. Only the outermost
	// commas count, since some writers space those alone.
	afterColon, afterComma byte
	// escaped and unescaped say how letters outside ASCII appear.
	escaped, unescaped bool
	padded             bool
}

func scan(text []byte) (s scanned) {
	const prime = 1099511628211 // FNV's
	var lastString uint64
	inString := false
	depth := 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '"':
			inString = !inString
			if inString {
				lastString = 0
			}
			s.layout = (s.layout ^ '"') * prime
		case inString && c == '\\':
			s.escaped = s.escaped || escapesLetter(text[i:])
			i++
		case inString:
			if c >= utf8.RuneSelf && !s.unescaped {
				r, _ := utf8.DecodeRune(text[i:])
				s.unescaped = isTellingLetter(r)
			}
			lastString = (lastString ^ uint64(c)) * prime
		case c == '{' || c == '[':
			depth++
			s.layout = (s.layout ^ uint64(c)) * prime
		case c == '}' || c == ']':
			depth--
		case c == ':':
			s.layout = (s.layout ^ lastString) * prime // It was a member's name.
			if s.afterColon == 0 && i+1 < len(text) {
				s.afterColon = text[i+1]
			}
		case c == ',' || c <= ' ':
			s.layout = (s.layout ^ uint64(c)) * prime
			if c == ',' && depth == 1 && s.afterComma == 0 && i+1 < len(text) {
				s.afterComma = text[i+1]
			}
		}
	}
	s.padded = len(text) > 0 && (text[0] <= ' ' || text[len(text)-1] <= ' ')
	if s.escaped {
		s.layout ^= 1
	}
	if s.unescaped {
		s.layout ^= 2
	}
	return s
}

func escapesLetter(escape []byte) bool {
	if len(escape) < 6 || escape[1] != 'u' {
		return false
	}
	r, err := strconv.ParseUint(string(escape[2:6]), 16, 16)
	return err == nil && isTellingLetter(rune(r))
}

// isTellingLetter leaves out what some writers escape alone of all: controls, U+2028, and
// everything that takes a surrogate pair, as Jackson does with an emoji.
func isTellingLetter(r rune) bool { return r >= utf8.RuneSelf && r <= 0xffff && unicode.IsLetter(r) }

// habits lists only those that the text gives its writer a chance to show.
func (s scanned) habits() []habit {
	habits := []habit{either("white space around it", s.padded)}
	if s.afterColon != 0 {
		habits = append(habits, either("white space after a colon", s.afterColon <= ' '))
	}
	if s.afterComma != 0 {
		habits = append(habits, either("white space after a comma", s.afterComma <= ' '))
	}
	if s.escaped != s.unescaped {
		habits = append(habits, either(`\u escapes for letters outside ASCII`, s.escaped))
	}
	return habits
}

// maxOrdered bounds the members whose order is noted, pair by pair.
const maxOrdered = 8

// memberHabits gives the order of the members that we read, and the names of those that we do not.
func memberHabits(key, own []byte) (habits []habit) {
	ours := members(own)
	var read, ignored []string
	unsure := false
	for _, theirs := range members(key) {
		switch {
		case slices.ContainsFunc(ours, func(m member) bool { return m.name == theirs.name }):
			read = append(read, theirs.name)
		case theirs.empty: // We may ignore it, or read it and omit it when it is empty.
			unsure = true
		default:
			ignored = append(ignored, theirs.name)
		}
	}
	slices.Sort(ignored)
	extra := habit{"extra members", "with no extra member"}
	if len(ignored) > 0 {
		extra.form = fmt.Sprintf("with the extra members %.40q", ignored)
	}
	if !unsure {
		habits = append(habits, extra)
	}
	read = read[:min(len(read), maxOrdered)]
	for i, first := range read {
		for _, second := range read[i+1:] {
			pair := fmt.Sprintf("order of %.40q and %.40q", min(first, second), max(first, second))
			habits = append(habits, habit{pair, fmt.Sprintf("with %.40q before %.40q", first, second)})
		}
	}
	return habits
}

type member struct {
	name string
	// empty says that the value is one that a writer may omit.
	empty bool
}

var emptyValue = regexp.MustCompile(`^(null|false|-?0(\.0+)?|""|"0001-01-01T00:00:00Z"|\[\s*\]|\{\s*\})$`)

// members lists an object's members in order.
func members(object []byte) (list []member) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(object), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if open, err := decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return nil
	}
	for decoder.PeekKind() == '"' {
		token, _ := decoder.ReadToken() // The serde has just decoded this text.
		name := token.String()
		value, _ := decoder.ReadValue()
		list = append(list, member{name, emptyValue.Match(value)})
	}
	return list
}
