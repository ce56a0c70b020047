package meta

import (
	"reflect"
	"testing"
)

// The values are as they are stored, and must stay readable.
func TestTheStoredRecordsOfAShadowAreRead(t *testing.T) {
	control := &Control{}
	apply := func(key, value string) {
		t.Helper()
		if err := control.apply(key, []byte(`{"version":1,"value":`+value+`}`)); err != nil {
			t.Fatal(err)
		}
	}
	apply("shadow", `{"of":"blue"}`)
	if !control.Muted() || control.Shadow.Of != "blue" {
		t.Fatalf("the shadow is read as %+v", control.Shadow)
	}
	apply("verdict/ID/TRY", `{"purpose":"cutover","outcome":"promoted","epoch":"E","writeOuts":[`+
		`{"table":"rows","output":"out","correct":true,"outputs":["out"],"oldChangelog":"blue-rows-changelog","samePlacement":true}]}`)
	want := []WriteOut{
		{Table: "rows", Output: "out", Correct: true, Outputs: []string{"out"}, OldChangelog: "blue-rows-changelog", SamePlacement: true},
	}
	if got := control.WriteOuts("E"); control.Muted() || !reflect.DeepEqual(got, want) {
		t.Errorf("after the promotion, muted is %v and the write-outs are %+v", control.Muted(), got)
	}
	if got := control.WriteOuts("after a reset"); got != nil {
		t.Errorf("another epoch has the write-outs %+v", got)
	}
	apply("written-out", `true`)
	if got := control.WriteOuts("E"); got != nil {
		t.Errorf("once they are over, the write-outs are %+v", got)
	}
}

func TestTheStoredRecordOfARestoreIsReadAndForgotten(t *testing.T) {
	m := Empty()
	stored := `{"version":1,"value":{"application":"blue","redrives":{"last":"ID","positions":7}}}`
	if err := m.apply("restored", []byte(stored)); err != nil {
		t.Fatal(err)
	}
	if want := (&Restored{Application: "blue", Redrives: RedriveMark{Last: "ID", Positions: 7}}); !reflect.DeepEqual(m.Restored, want) {
		t.Errorf("the restore is read as %+v", m.Restored)
	}
	if got := m.Forget(); !reflect.DeepEqual(got, map[string]any{"restored": nil}) {
		t.Errorf("a reset writes %v", got)
	}
}
