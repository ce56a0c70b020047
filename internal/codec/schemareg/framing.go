package schemareg

// WritesSchemaID marks the serde for queries, which cannot tell from a key's value
// where another producer has put it.
func (*framed[T]) WritesSchemaID() {}

// EncodesBySchema marks the serde's family, which the meta topic records for each store.
func (*framed[T]) EncodesBySchema() {}

// EncodesBySchema marks the serde's family, which the meta topic records for each store.
func (*unframed[T]) EncodesBySchema() {}
