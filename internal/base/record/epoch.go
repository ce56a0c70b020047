package record

// LeaderEpoch numbers the leaderships of a partition. Beside an offset it names the log that was
// read up to there, so that a truncation shows even once the log has grown again (KIP-320).
// The zero value is unknown. Its JSON form is stored.
type LeaderEpoch struct {
	Number int32 `json:"number"`
	Known  bool  `json:"known"`
}

// LeaderEpochOf reads an epoch as Kafka's protocol has it, where -1 is unknown.
func LeaderEpochOf(number int32) LeaderEpoch {
	if number < 0 {
		return LeaderEpoch{}
	}
	return LeaderEpoch{Number: number, Known: true}
}

// Wire is the inverse of [LeaderEpochOf].
func (e LeaderEpoch) Wire() int32 {
	if !e.Known {
		return -1
	}
	return e.Number
}
