package meta

import "testing"

// These bytes are a stored format.
func TestTheRecordOfStartsIsRead(t *testing.T) {
	m := Empty()
	for key, value := range map[string]string{
		"tracked":          `{"version":1,"value":true}`,
		"started/orders/3": `{"version":1,"value":{"id":"AQAAAAAAAAAAAAAAAAAAAA","epoch":"E"}}`,
	} {
		if err := m.apply(key, []byte(value)); err != nil {
			t.Fatal(err)
		}
	}
	if !m.Tracked || m.Started["orders/3"] != (Started{TopicID: "AQAAAAAAAAAAAAAAAAAAAA", Epoch: "E"}) {
		t.Errorf("read %+v", m)
	}
	if writes := m.Forget(); len(writes) != 1 || writes["started/orders/3"] != nil {
		t.Errorf("a reset writes %v", writes)
	}
}
