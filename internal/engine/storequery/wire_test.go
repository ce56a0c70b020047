package storequery

import (
	"encoding/json/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestWhatInstancesSendEachOtherKeepsItsMeaning(t *testing.T) {
	type exchange struct {
		Request Request `json:"request"`
		Result  Result  `json:"result"`
	}
	var got exchange
	err := json.Unmarshal([]byte(`{
		"request": {"application":"a","kind":"window","partitions":4,"partition":3,"oneKey":true,"key":"aw==","from":"Zg==","to":"dA==",
			"first":1,"last":2,"reverse":true,"limit":5,"resume":{"at":"cg==","past":true},"staleMillis":6,"later":true},
		"result": {"rows":[{"at":"cg==","key":"aw==","value":"dg==","time":7,"start":8,"end":9}],"more":true,"reached":"dA=="}}`), &got)
	want := exchange{
		Request{
			App: "a", Kind: Window, Partitions: 4, Partition: 3, OneKey: true, Key: []byte("k"), From: []byte("f"), To: []byte("t"),
			First: 1, Last: 2, Reverse: true, Limit: 5, Resume: &Resume{At: []byte("r"), Past: true}, StaleMillis: 6,
		},
		Result{
			Rows:    []Row{{At: []byte("r"), Key: []byte("k"), Value: []byte("v"), Time: 7, Start: 8, End: 9}},
			More:    true,
			Reached: []byte("t"),
		},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func TestACursorOfVersionOneIsRead(t *testing.T) {
	got, err := parseCursor("AQAAAAdrZXk")
	if err != nil || string(got.at) != "key" || got.partition != 7 || got.cursor() != "AQAAAAdrZXk" {
		t.Fatal(got, err)
	}
}

// Instances of different releases compare revisions, and clients keep them.
func TestAHoldAndItsRevisionsKeepTheirForm(t *testing.T) {
	var got Request
	err := json.Unmarshal([]byte(`{"hold":{"revision":"idh-FPRioE5JboHRSeZbsAKq","millis":250}}`), &got)
	want := &Hold{Revision: Revision([]Row{{Key: []byte("k"), Value: []byte("v"), Time: 7}}), Millis: 250}
	if diff := cmp.Diff(want, got.Hold); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if none := Revision(nil); none != "47DEQpj8HBSa-_TImW-5JCeu" {
		t.Errorf("the revision of no row is %s", none)
	}
}
