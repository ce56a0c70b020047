package web

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/internal/engine/storequery"
)

// parametersOf lists what a query of each kind of store may say.
func parametersOf(kind string) []string {
	common := []string{"key", "order", "limit", "after", "maxStaleness", "everywhere"}
	switch kind {
	case storequery.KeyValue:
		return append(common, "from", "to", "prefix")
	case storequery.Versioned:
		return append(common, "from", "to", "prefix", "asOf")
	default:
		return append(common, "first", "last")
	}
}

// parseQuery refuses what it would otherwise ignore, so that a slip is not answered
// with other rows than were meant.
func parseQuery(store *storequery.Store, raw string) (storequery.Query, error) {
	q, allowed := storequery.NewQuery(), parametersOf(store.Kind)
	values, err := url.ParseQuery(raw)
	if err != nil {
		return q, fmt.Errorf("the URL's query is malformed: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(allowed, name) || len(values[name]) > 1 {
			return q, fmt.Errorf("the parameter %.40q is repeated, or is not one of a %s store's: give each of %q at most once",
				name, store.Kind, allowed)
		}
		if err := setParameter(&q, store, name, values.Get(name)); err != nil {
			return q, fmt.Errorf("the parameter %s is %.100q: %w", name, values.Get(name), err)
		}
	}
	switch ranged := q.From != nil || q.To != nil; {
	case q.Key != nil && (ranged || q.Prefix != nil) || ranged && q.Prefix != nil:
		return q, errors.New("a key, a range and a prefix exclude each other: give one")
	case values.Has("asOf") && q.Key == nil:
		return q, errors.New("asOf reads one key: give the key")
	}
	return q, nil
}

func setParameter(q *storequery.Query, store *storequery.Store, name, text string) (err error) {
	switch name {
	case "key":
		q.Key, err = parseKey(store.Keys.Type(), text)
	case "from":
		q.From, err = parseKey(store.Keys.Type(), text)
	case "to":
		q.To, err = parseKey(store.Keys.Type(), text)
	case "prefix":
		q.Prefix, err = parseKey(store.Keys.Type(), text)
	case "first":
		q.First, err = parseTime(text)
	case "last", "asOf":
		q.Last, err = parseTime(text)
	case "after":
		q.After = text
	case "order":
		q.Reverse = text == "descending"
		if !q.Reverse && text != "ascending" {
			return errors.New("use ascending or descending")
		}
	case "limit":
		q.Limit, err = strconv.Atoi(text)
		if err != nil {
			return fmt.Errorf("use 1 to %d", storequery.MaxLimit)
		}
	case "maxStaleness":
		q.Staleness, err = time.ParseDuration(text)
		if err != nil {
			return errors.New("use a duration, such as 5s")
		}
	case "everywhere":
		q.Everywhere, err = strconv.ParseBool(text)
		if err != nil {
			return errors.New("use true or false")
		}
	}
	return err
}

// parseKey reads a string as it is, and anything else as JSON. A key that JSON
// writes as a string, such as a UUID, needs no quotes.
func parseKey(t reflect.Type, text string) (*storequery.Key, error) {
	key := reflect.New(t)
	if t.Kind() == reflect.String {
		key.Elem().SetString(text)
		return &storequery.Key{Value: key.Elem().Interface()}, nil
	}
	var anything any
	if json.Unmarshal([]byte(text), &anything) != nil || anything != nil { // Null would be read as the zero key.
		quoted, _ := json.Marshal(text)
		for _, data := range [][]byte{[]byte(text), quoted} {
			key.Elem().SetZero()
			if json.Unmarshal(data, key.Interface(), json.RejectUnknownMembers(true)) == nil {
				return &storequery.Key{Value: key.Elem().Interface()}, nil
			}
		}
	}
	return nil, fmt.Errorf("write a key of type %v as JSON", t)
}

func parseTime(text string) (int64, error) {
	if millis, err := strconv.ParseInt(text, 10, 64); err == nil {
		return millis, nil
	}
	at, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return 0, errors.New("use RFC 3339, as in 2026-01-01T00:00:00Z, or Unix milliseconds")
	}
	return at.UnixMilli(), nil
}
