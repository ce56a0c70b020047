package schemareg

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/serde"
)

// publisher finds, and if allowed registers, schemas of one format.
type publisher struct {
	*connection
	kind     sr.SchemaType
	register bool
	// same is the format's [Format.Same].
	same     func(own, theirs *Schema) bool
	versions map[*Schema]int
}

// request is the schema of a subject as the registry takes it, with a version for each reference.
func (p publisher) request(ctx context.Context, subject string, s *Schema) (sr.Schema, error) {
	request := sr.Schema{Schema: s.Text, Type: p.kind}
	for _, reference := range s.References {
		if p.versions[reference] == 0 {
			found, err := p.publishWhole(ctx, Beside(subject, reference.Subject), reference)
			if err != nil {
				return request, err
			}
			p.versions[reference] = found.Version
		}
		request.References = append(request.References,
			sr.SchemaReference{Name: reference.Name, Subject: reference.Subject, Version: p.versions[reference]})
	}
	return request, nil
}

// publishWhole publishes a schema with its references.
func (p publisher) publishWhole(ctx context.Context, subject string, s *Schema) (registered, error) {
	if found, err := p.findSame(ctx, subject, s); err != nil || found.ID != 0 {
		return found, err
	}
	request, err := p.request(ctx, subject, s)
	if err != nil {
		return registered{}, err
	}
	return p.publish(ctx, subject, request)
}

// findSame returns the newest version that the format takes for s, or one with no id.
func (p publisher) findSame(ctx context.Context, subject string, s *Schema) (registered, error) {
	if p.same == nil {
		return registered{}, nil
	}
	versions, err := p.api.SubjectVersions(ctx, subject)
	if err != nil && !isNotFound(err) {
		return registered{}, classify(err, fmt.Sprintf("list the versions of subject %q", subject))
	}
	slices.Sort(versions)
	for _, version := range slices.Backward(versions) {
		found, err := p.get(ctx, fmt.Sprintf("%s/versions/%d", subjectPath(subject), version))
		if err != nil && !isNotFound(err) {
			return found, classify(err, fmt.Sprintf("fetch version %d of subject %q", version, subject))
		}
		if err != nil || found.Type != p.kind {
			continue
		}
		theirs, err := p.withReferences(ctx, subject, found.Schema, map[sr.SchemaReference]*Schema{})
		if serde.IsRetryable(err) || err == nil && p.same(s, theirs) {
			return found, err
		}
	}
	return registered{}, nil
}

// publish looks the schema up first, which needs no right to write.
func (p publisher) publish(ctx context.Context, subject string, request sr.Schema) (registered, error) {
	found, err := p.lookUp(ctx, subject, request)
	if isNotFound(err) {
		if !p.register {
			return found, fmt.Errorf("the schema is not registered under subject %q: register it, or drop registry.LookUpOnly", subject)
		}
		_, err = p.api.RegisterSchema(ctx, subject, request, -1, -1)
		if err != nil {
			return found, classify(err, fmt.Sprintf("register the schema under subject %q", subject))
		}
		found, err = p.lookUp(ctx, subject, request)
		if isNotFound(err) {
			return found, serde.Retryable(fmt.Errorf("the schema just registered under subject %q is not visible yet", subject))
		}
	}
	switch {
	case err != nil:
		return found, classify(err, fmt.Sprintf("look up the schema under subject %q", subject))
	case found.ID <= 0:
		return found, serde.Retryable(fmt.Errorf("the answer for subject %q holds no id: check the schema registry's address", subject))
	}
	return found, nil
}
