// Package fakereg keeps and compares schemas as Confluent's registry does. It is the
// memory of testutil's fake registry, which serves it over HTTP.
package fakereg

import (
	"crypto/sha256"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"slices"
	"uuid"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/internal/codec/avro"
	"github.com/millrace/millrace/internal/codec/protoschema"
	"github.com/millrace/millrace/internal/codec/schemareg"
)

// Latest stands for a subject's last version.
const Latest = -1

// Schema is what a client registers.
type Schema struct {
	Text       string               `json:"schema"`
	Type       sr.SchemaType        `json:"schemaType,omitzero"`
	References []sr.SchemaReference `json:"references,omitempty"`
	Rules      map[string]any       `json:"ruleSet,omitempty"`
}

// Version is a schema under a subject.
type Version struct {
	Schema
	Subject string `json:"subject"`
	Version int    `json:"version"`
	ID      int    `json:"id"`
	// GUID is the same for the same schema, in every context.
	GUID string `json:"guid"`
}

// Error is an answer in the registry's form. A code of five digits starts with its HTTP status.
type Error struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

func noSchema() error { return &Error{40403, "Schema not found"} }

// Store holds every version of every subject. The zero value is empty. It is not safe for concurrent use.
type Store struct {
	// versions is in the order of registration.
	versions []Version
}

// Subjects returns the registered subjects in order.
func (s *Store) Subjects() []string {
	subjects := map[string]bool{}
	for _, v := range s.versions {
		subjects[v.Subject] = true
	}
	return slices.Sorted(maps.Keys(subjects))
}

func (s *Store) find(fits func(Version) bool) (Version, error) {
	for _, v := range slices.Backward(s.versions) {
		if fits(v) {
			return v, nil
		}
	}
	return Version{}, noSchema()
}

// ByID looks under the subject, then under the same name in other contexts, then in the subject's whole context.
func (s *Store) ByID(id int, subject string) (Version, error) {
	for _, fits := range []func(string) bool{
		func(other string) bool { return other == subject },
		func(other string) bool { return other == schemareg.ContextOf(other)+subject },
		func(other string) bool { return schemareg.ContextOf(other) == schemareg.ContextOf(subject) },
	} {
		if v, err := s.find(func(v Version) bool { return v.ID == id && fits(v.Subject) }); err == nil {
			return v, nil
		}
	}
	return Version{}, noSchema()
}

// ByGUID looks in every context.
func (s *Store) ByGUID(guid string) (Version, error) {
	return s.find(func(v Version) bool { return v.GUID == guid })
}

// Version returns a subject's version by its number, or the [Latest].
func (s *Store) Version(subject string, number int) (Version, error) {
	if _, err := s.find(func(v Version) bool { return v.Subject == subject }); err != nil {
		return Version{}, &Error{40401, fmt.Sprintf("Subject %q not found", subject)}
	}
	v, err := s.find(func(v Version) bool { return v.Subject == subject && (number == Latest || v.Version == number) })
	if err != nil {
		return v, &Error{40402, fmt.Sprintf("Version %d not found", number)}
	}
	return v, nil
}

// guid identifies a schema. In Avro and JSON, layout and the order of members make no
// difference; defaults and documentation do.
func (schema Schema) guid() string {
	text := schema.Text
	if schema.Type == sr.TypeAvro {
		text = avro.PlainJSON(text)
	}
	if value := jsontext.Value(text); value.Format(jsontext.ReorderRawObjects(true)) == nil {
		text = string(value)
	} else if canonical, err := protoschema.Canonical(text); err == nil {
		text = canonical
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%v %v %v %s", schema.Type, schema.References, schema.Rules, text))
	return uuid.UUID(sum[:16]).String()
}

// inheriting gives a schema that has no rules those of the subject's latest version.
func (s *Store) inheriting(subject string, schema Schema) Schema {
	if latest, err := s.Version(subject, Latest); err == nil && schema.Rules == nil {
		schema.Rules = latest.Rules
	}
	return schema
}

// LookUp finds a schema under a subject, as it is or with the rules that it would inherit.
func (s *Store) LookUp(subject string, schema Schema) (Version, error) {
	if _, err := s.Version(subject, Latest); err != nil {
		return Version{}, err
	}
	for _, guid := range []string{schema.guid(), s.inheriting(subject, schema).guid()} {
		if v, err := s.find(func(v Version) bool { return v.Subject == subject && v.GUID == guid }); err == nil {
			return v, nil
		}
	}
	return Version{}, noSchema()
}

// Register adds a version, unless the subject has the schema.
func (s *Store) Register(subject string, schema Schema) (Version, error) {
	if known, err := s.LookUp(subject, schema); err == nil {
		return known, nil
	}
	parsed, err := s.parse(subject, schema)
	if err != nil {
		return Version{}, &Error{42201, "Invalid schema: " + err.Error()}
	}
	latest, err := s.Version(subject, Latest)
	if err == nil {
		if err := s.checkBackward(schema.Type, parsed, latest); err != nil {
			return Version{}, &Error{40901, fmt.Sprintf("The schema is incompatible with version %d: %v", latest.Version, err)}
		}
	}
	schema = s.inheriting(subject, schema)
	added := Version{Schema: schema, Subject: subject, Version: latest.Version + 1, ID: 1, GUID: schema.guid()}
	for _, v := range s.versions {
		if schemareg.ContextOf(v.Subject) != schemareg.ContextOf(subject) {
			continue
		}
		if v.GUID == added.GUID {
			added.ID = v.ID
			added.Schema = v.Schema
			break
		}
		added.ID = max(added.ID, v.ID+1)
	}
	s.versions = append(s.versions, added)
	return added, nil
}

func (s *Store) checkBackward(kind sr.SchemaType, next *avro.Schema, latest Version) error {
	if kind != latest.Type {
		return fmt.Errorf("it is %s, not %s", kind, latest.Type)
	}
	previous, err := s.parse(latest.Subject, latest.Schema)
	if err != nil || previous == nil {
		return err
	}
	return avro.CanRead(next, previous)
}

// parse checks that the references exist, and returns nil unless schema is Avro.
func (s *Store) parse(subject string, schema Schema) (*avro.Schema, error) {
	texts, err := s.appendTexts(nil, subject, schema)
	if err != nil || schema.Type != sr.TypeAvro {
		return nil, err
	}
	return avro.Parse(texts...)
}

func (s *Store) appendTexts(texts []string, subject string, schema Schema) ([]string, error) {
	if slices.Contains(texts, schema.Text) {
		return texts, nil
	}
	for _, reference := range schema.References {
		// A reference to the latest version could come to form a cycle.
		found, err := s.Version(schemareg.Beside(subject, reference.Subject), max(reference.Version, 0))
		if err == nil {
			texts, err = s.appendTexts(texts, found.Subject, found.Schema)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(texts, schema.Text), nil
}
