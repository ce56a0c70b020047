package schemareg

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/internal/base/copartition"
	"github.com/millrace/millrace/serde"
)

// A key's bytes hold its schema id. So equal keys under two ids go to different
// partitions and different places in a store, and miss each other. This file
// turns each way that can happen into an error. It asks the registry's subjects,
// since no process sees every key, and none remembers them over a restart.

const (
	storeRemedy  = "keep writing the old id with registry.KeyID, or give the step a new name to start it afresh"
	outputRemedy = "keep writing the old id with registry.KeyID, or allow both with registry.MixedKeyIDs"
	inputRemedy  = "put a Repartition before the join, aggregation or table, which writes all keys under one id; " +
		"or, if all keys have one id already, name it with registry.KeyID"
)

// keyCheck is a schema id seen in a key of a topic, in a named set of topics.
type keyCheck struct {
	set, topic string
	id         int
}

func (s *framed[T]) guardsWrites(c serde.Context) bool {
	return c.IsKey && c.Topic != "" && (c.Internal || !s.policy.MixedKeyIDs)
}

// publishChecked publishes a schema. For a key it refuses to give a subject a
// second id, and checks again afterwards in case another process just did.
func (s *framed[T]) publishChecked(c serde.Context, p publisher, subject string, request sr.Schema) (registered, error) {
	if s.guardsWrites(c) && p.register {
		found, err := s.lookUp(c.Context(), subject, request)
		if err != nil && !isNotFound(err) {
			return found, classify(err, fmt.Sprintf("look up the schema under subject %q", subject))
		}
		if err != nil {
			found, err = s.firstVersion(c, subject, request)
			if err != nil {
				return found, err
			}
		}
		if found.ID != 0 {
			return found, s.checkWrittenKeyID(c, subject, found.ID)
		}
	}
	found, err := p.publish(c.Context(), subject, request)
	if err != nil {
		return found, err
	}
	return found, s.checkWrittenKeyID(c, subject, found.ID)
}

// firstVersion is for a schema that a look-up has just missed. It fails if the
// subject holds another. A peer may have registered this very one meanwhile, and
// then that is returned.
func (s *framed[T]) firstVersion(c serde.Context, subject string, request sr.Schema) (registered, error) {
	other, err := s.otherID(c, subject, 0)
	if err != nil || other == 0 {
		return registered{}, err
	}
	found, err := s.lookUp(c.Context(), subject, request)
	if isNotFound(err) {
		return found, keyChanged(c, subject, other)
	}
	if err != nil {
		return found, classify(err, fmt.Sprintf("look up the schema under subject %q", subject))
	}
	return found, nil
}

func (s *framed[T]) checkWrittenKeyID(c serde.Context, subject string, id int) error {
	if !s.guardsWrites(c) {
		return nil
	}
	other, err := s.otherID(c, subject, id)
	if err != nil || other == 0 {
		return err
	}
	return keyChanged(c, subject, other)
}

func keyChanged(c serde.Context, subject string, other int) error {
	remedy := outputRemedy
	if c.Internal {
		remedy = storeRemedy
	}
	return fmt.Errorf("topic %q may hold keys under schema id %d (subject %q), which equal keys under this serde's schema would miss: %s",
		c.Topic, other, subject, remedy)
}

// subjectIDs returns the ids that are registered under a key subject.
func (s *framed[T]) subjectIDs(c serde.Context, subject string) (ids []int, err error) {
	versions, err := s.api.Schemas(c.Context(), subject)
	if err != nil && !isNotFound(err) {
		return nil, classify(err, fmt.Sprintf("list the versions of the key subject %q", subject))
	}
	for _, version := range versions {
		if version.ID != 0 && !slices.Contains(ids, version.ID) {
			ids = append(ids, version.ID)
		}
	}
	return ids, nil
}

// otherID returns an id other than id that is registered under subject, or zero.
func (s *framed[T]) otherID(c serde.Context, subject string, id int) (int, error) {
	ids, err := s.subjectIDs(c, subject)
	for _, other := range ids {
		if other != id {
			return other, nil
		}
	}
	return 0, err
}

func (s *framed[T]) keySubject(topic copartition.Topic) string {
	return s.subject(serde.Context{Topic: topic.Name, Internal: topic.Internal, IsKey: true})
}

// keyID returns the id that keys must be written under, or zero for the serde's
// own. A repartition topic takes the id of a user's topic that it is joined to.
func (s *framed[T]) keyID(c serde.Context) (int, error) {
	if !c.IsKey {
		return 0, nil
	}
	set := copartition.From(c.Context())
	if s.policy.KeyID != 0 || set == nil || !c.Internal {
		return s.policy.KeyID, nil
	}
	for _, topic := range set.Topics {
		if topic.Internal {
			continue
		}
		ids, err := s.subjectIDs(c, s.keySubject(topic))
		if err != nil {
			return 0, err
		}
		if len(ids) == 1 {
			return ids[0], nil
		}
	}
	return 0, nil
}

// pinnedKeyWriter writes keys under a given id. On an internal topic it also
// records that id under the subject, for a later deployment to be checked against.
func (s *framed[T]) pinnedKeyWriter(c serde.Context, p publisher, subject string, id int) (writer[T], error) {
	schema, err := s.byID(c.Context(), schemaID{number: id}, subject, s.format.Type)
	if err != nil {
		return writer[T]{}, err
	}
	w, err := s.foreignWriter(c, schema)
	if err != nil || !c.Internal {
		return w, err
	}
	recorded, err := s.publishChecked(c, p, subject, schema.Schema)
	if err == nil && recorded.ID != id {
		err = keyChanged(c, subject, recorded.ID)
	}
	return w, err
}

// checkReadKeyID refuses a key that equal keys may not have shared a partition
// with. That matters only on the way to a step that keeps state by key.
func (s *framed[T]) checkReadKeyID(c serde.Context, id int) error {
	set := copartition.From(c.Context())
	if set == nil {
		return nil
	}
	this := keyCheck{set.Name, c.Topic, id}
	if _, ok := s.goodKeys.get(this); ok {
		return nil
	}
	conflict, err := s.keyConflict(c, set, id)
	if err != nil {
		return err
	}
	if conflict == "" { // Two serdes may each have been told another id.
		stored, _ := s.firstKeys.LoadOrStore(set.Name, this)
		if first, _ := stored.(keyCheck); first.id != id {
			conflict = fmt.Sprintf("keys on topic %q have id %d", first.topic, first.id)
		}
	}
	if conflict != "" {
		return fmt.Errorf("a key on topic %q has schema id %d, but %s, so equal keys may lie in different partitions: %s",
			c.Topic, id, conflict, inputRemedy)
	}
	s.goodKeys.put(this, struct{}{}, s.cacheSize)
	return nil
}

// keyConflict says why not every key of the set is known to have the id.
func (s *framed[T]) keyConflict(c serde.Context, set *copartition.Set, id int) (string, error) {
	pinned := s.policy.KeyID != 0
	switch {
	case pinned && id != s.policy.KeyID:
		return fmt.Sprintf("registry.KeyID names id %d", s.policy.KeyID), nil
	case !pinned && !c.Internal && s.policy.Subject != nil && len(set.Topics) > 1:
		return "the subject strategy does not tell which ids the topics joined to it have", nil
	}
	for _, topic := range set.Topics {
		subject := s.keySubject(topic)
		ids, err := s.subjectIDs(c, subject)
		switch {
		case err != nil:
			return "", err
		case len(ids) == 0 && (pinned || topic.Name != c.Topic): // A topic with no keys yet.
		case len(ids) == 0:
			return fmt.Sprintf("there is no subject %q to tell which ids the other keys have", subject), nil
		case !slices.Contains(ids, id) || len(ids) > 1 && !pinned:
			return fmt.Sprintf("the subject %q of topic %q holds the ids %v", subject, topic.Name, ids), nil
		}
	}
	return "", nil
}
