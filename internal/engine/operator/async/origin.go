package async

// Kind is the graph.Store.Kind of a store of pending records.
const Kind = "pending-calls"

// ForgetOrigin returns a pending record as if no input record had caused it, if it
// came from a topic that gone selects. Its dead letter then names no false offset.
func ForgetOrigin(stored []byte, gone func(topic string) bool) ([]byte, error) {
	in, err := decodeInput(string(stored))
	if err != nil || !gone(in.from.Topic) {
		return stored, err
	}
	in.from.Topic = ""
	in.Offset = -1
	return in.encode(nil), nil
}
