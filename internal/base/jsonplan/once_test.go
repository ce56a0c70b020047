package jsonplan

import (
	"reflect"
	"testing"
)

func TestATypeIsPlannedOnce(t *testing.T) {
	type address struct{ City string }
	type parcel struct{ From, To address }
	plan := For(reflect.TypeFor[parcel]())
	if again := For(reflect.TypeFor[parcel]()); plan == nil || again != plan {
		t.Fatalf("two calls gave the plans %p and %p", plan, again)
	}
	if plan.fields[0].plan != plan.fields[1].plan {
		t.Error("two fields of one type have two plans, so nesting multiplies them")
	}
}
