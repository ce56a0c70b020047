package fakereg

import "testing"

func register(t *testing.T, s *Store, subject string, schema Schema) Version {
	t.Helper()
	v, err := s.Register(subject, schema)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestEachContextCountsItsOwnIDs(t *testing.T) {
	var s Store
	register(t, &s, "a", Schema{Text: `"int"`})
	register(t, &s, ":.teamb:b", Schema{Text: `"string"`})
	for subject, want := range map[string]string{"": `"int"`, "a": `"int"`, "c": `"int"`, "b": `"string"`, ":.teamb:c": `"string"`} {
		if got, err := s.ByID(1, subject); err != nil || got.Text != want {
			t.Errorf("id 1 with the subject %q is %s, %v; want %s", subject, got.Text, err, want)
		}
	}
}

func TestANewVersionInheritsRulesAndAnOldOneIsStillFound(t *testing.T) {
	var s Store
	register(t, &s, "a", Schema{Text: `"int"`})
	register(t, &s, "a", Schema{Text: `"int"`, Rules: map[string]any{"domainRules": []any{}}})
	if got := register(t, &s, "a", Schema{Text: `/* The same. */ "int"`}); got.Version != 1 {
		t.Errorf("the schema without rules is version %d", got.Version)
	}
	if got := register(t, &s, "a", Schema{Text: `"long"`}); got.Version != 3 || got.Rules == nil {
		t.Errorf("the next schema is %+v", got)
	}
}
