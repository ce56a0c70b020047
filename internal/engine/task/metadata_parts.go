package task

// SplitMetadata returns an offset's partition time and named numbers.
func SplitMetadata(text string) (partitionTime int64, numbers map[string]int64) {
	numbers = map[string]int64{}
	return decodeMetadata(text, numbers), numbers
}

// JoinMetadata undoes [SplitMetadata].
func JoinMetadata(partitionTime int64, numbers map[string]int64) string {
	return encodeMetadata(partitionTime, numbers)
}
