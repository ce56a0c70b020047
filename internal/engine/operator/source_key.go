package operator

// DecodeKey implements task.KeyDecoder.
func (r *reader[K, V]) DecodeKey(data []byte) (any, error) {
	c := r.context
	c.IsKey = true
	return r.topic.Keys.Decode(c, data)
}
