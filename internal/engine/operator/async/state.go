package async

import "github.com/millrace/millrace/internal/topology"

// StoreKinds lists the kinds of store that this package declares.
func StoreKinds() []topology.StoreKind { return []topology.StoreKind{storeKind()} }

// storeKind holds pending records under their task's sequence numbers, so they cannot follow a key.
func storeKind() topology.StoreKind {
	return topology.StoreKind{Kind: "pending-calls", Rescaling: topology.RescaleWhenDrained, ForgetOrigin: forgetOrigin}
}

// forgetOrigin returns a pending record as if no input record had caused it, if it
// came from a topic that gone selects. Its dead letter then names no false offset.
func forgetOrigin(stored []byte, gone func(topic string) bool) ([]byte, error) {
	in, err := decodeInput(string(stored))
	if err != nil || !gone(in.from.Topic) {
		return stored, err
	}
	in.from.Topic = ""
	in.Offset = -1
	return in.encode(nil), nil
}
