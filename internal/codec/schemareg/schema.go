package schemareg

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/serde"
)

// Schema is a schema's text and the schemas it refers to.
type Schema struct {
	// Name is what a referring schema calls this one, and Subject is where it
	// is registered. Both are empty for the outermost schema.
	Name, Subject string
	Text          string
	References    []*Schema
}

// Texts lists the text of s and of all that it refers to, each once and after
// those it needs.
func (s *Schema) Texts() []string {
	var texts []string
	seen := map[*Schema]bool{}
	var visit func(*Schema)
	visit = func(s *Schema) {
		if seen[s] {
			return
		}
		seen[s] = true
		for _, reference := range s.References {
			visit(reference)
		}
		if !slices.Contains(texts, s.Text) {
			texts = append(texts, s.Text)
		}
	}
	visit(s)
	return texts
}

// registered is a schema as the registry gives it. It stands in for sr's type, which drops some kinds of rules.
type registered struct {
	sr.Schema
	Subject string  `json:"subject"`
	Version int     `json:"version"`
	ID      int     `json:"id"`
	Rules   ruleSet `json:"ruleSet"`
}

// ContextOf returns the context that qualifies a subject, such as ":.teamb:", or "" for
// the default. Each context has ids and subjects of its own.
func ContextOf(subject string) string {
	if name, qualified := strings.CutPrefix(subject, ":."); qualified {
		name, _, _ = strings.Cut(name, ":")
		return ":." + name + ":"
	}
	return ""
}

// Beside puts a referenced subject in the context of the one that refers to it, unless it names its own.
func Beside(parent, subject string) string {
	if ContextOf(subject) != "" {
		return subject
	}
	return ContextOf(parent) + subject
}

// subjectPath escapes the subjects "." and ".." too, which a path would lose.
func subjectPath(subject string) string {
	if strings.Trim(subject, ".") == "" {
		return "/subjects/" + strings.Repeat("%2E", len(subject))
	}
	return "/subjects/" + url.PathEscape(subject)
}

func (c *connection) get(ctx context.Context, path string) (found registered, err error) {
	err = c.api.Do(ctx, http.MethodGet, path, nil, &found)
	return found, err
}

func (c *connection) lookUp(ctx context.Context, subject string, request sr.Schema) (found registered, err error) {
	err = c.api.Do(ctx, http.MethodPost, subjectPath(subject), request, &found)
	return found, err
}

func (c *connection) latest(ctx context.Context, subject string) (registered, error) {
	return c.get(ctx, subjectPath(subject)+"/versions/latest")
}

// unknownIDError is the registry's verdict that it has no such schema.
type unknownIDError struct{ id schemaID }

func (e unknownIDError) Error() string {
	if e.id == (schemaID{}) {
		return "unknown schema id 0: if the writer uses Apicurio's ids of 8 bytes, have it write Confluent's of 4"
	}
	return fmt.Sprintf("unknown schema id %v: check that the writer uses the same schema registry", e.id)
}

// byID asks with the subject, which tells the registry in which context the id counts.
func (c *connection) byID(ctx context.Context, id schemaID, subject string, want sr.SchemaType) (registered, error) {
	found, err := c.get(sr.WithParams(ctx, sr.Subject(subject)), id.path())
	if isNotFound(err) && subject != ContextOf(subject) { // The writer may name its subjects in another way.
		found, err = c.get(sr.WithParams(ctx, sr.Subject(ContextOf(subject))), id.path())
	}
	switch {
	case isNotFound(err):
		return found, unknownIDError{id}
	case err != nil:
		return found, classify(err, fmt.Sprintf("fetch schema id %v", id))
	}
	found.Subject = cmp.Or(found.Subject, subject)
	found.ID = cmp.Or(id.number, found.ID)
	return found, checkType(found.Schema, id, want)
}

func checkType(schema sr.Schema, id schemaID, want sr.SchemaType) error {
	if strings.TrimSpace(schema.Schema) == "" {
		return serde.Retryable(fmt.Errorf("the answer for schema id %v holds no schema: check the schema registry's address", id))
	}
	if schema.Type != want {
		return fmt.Errorf("schema id %v is %s, not %s: use the serde for that format", id, schema.Type, want)
	}
	return nil
}

// withReferences fetches what the schema of a subject refers to. seen starts empty.
func (c *connection) withReferences(
	ctx context.Context, subject string, schema sr.Schema, seen map[sr.SchemaReference]*Schema,
) (*Schema, error) {
	whole := &Schema{Text: schema.Schema}
	for _, reference := range schema.References {
		reference.Subject = Beside(subject, reference.Subject)
		known, started := seen[reference]
		if !started {
			seen[reference] = nil
			if len(seen) > maxReferences {
				return nil, fmt.Errorf("the schema has more references than the limit of %d", maxReferences)
			}
			// A deleted version still serves the schemas that refer to it.
			found, err := c.api.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), reference.Subject, reference.Version)
			if err != nil {
				return nil, classify(err,
					fmt.Sprintf("fetch version %d of the referenced subject %q", reference.Version, reference.Subject))
			}
			known, err = c.withReferences(ctx, reference.Subject, found.Schema, seen)
			if err != nil {
				return nil, err
			}
			known.Name = reference.Name
			known.Subject = reference.Subject
			seen[reference] = known
		}
		if known == nil {
			return nil, fmt.Errorf("the references of subject %q form a cycle", reference.Subject)
		}
		whole.References = append(whole.References, known)
	}
	return whole, nil
}
