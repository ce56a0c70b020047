package nulls

import (
	"context"
	"testing"
)

func TestThePermissionPassesToDerivedContextsOnly(t *testing.T) {
	if Allowed(t.Context()) || !Allowed(context.WithoutCancel(Allow(t.Context()))) {
		t.Error("nulls must be allowed under Allow, and nowhere else")
	}
}
