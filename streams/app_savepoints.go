package streams

import "time"

// SavepointStatus says how the application's latest live savepoints have ended, whichever process took them.
type SavepointStatus struct {
	// Last is the moment of the latest, or the zero time. Location is where it went, and Bytes its size.
	Last     time.Time `json:"last,omitzero"`
	Location string    `json:"location,omitzero"`
	Bytes    int64     `json:"bytes,omitzero"`
	// HeldSeconds is how long it held the application's input back.
	HeldSeconds float64 `json:"heldSeconds,omitzero"`
	// Failures counts the savepoints that have been abandoned since Last. One whose process was killed is not counted.
	Failures int `json:"failures"`
	// LastError is the cause of the latest of them, and LastErrorAt its time.
	LastError   string    `json:"lastError,omitzero"`
	LastErrorAt time.Time `json:"lastErrorAt,omitzero"`
}
