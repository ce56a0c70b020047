package offsetmeta

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// A packed entry keeps its field, and only a digest of its owner. So it is found by name
// whatever steps a deployment adds, removes or reorders, and can be passed on with no topology.
// In memory and in savepoints it is called
//
//	~ ‖ the digest in hexadecimal ‖ field
const (
	packedPrefix = "~"
	digestSize   = 4
)

type digest [digestSize]byte

func digestOf(owner string) digest {
	sum := sha256.Sum256([]byte(owner))
	return digest(sum[:])
}

// split cuts a name before its first colon: "counts:time" is the field ":time" of "counts".
func split(name string) (owner, field string) {
	if strings.HasPrefix(name, changelogMark) {
		return name, changelogMark
	}
	owner, _, _ = strings.Cut(name, ":")
	return owner, name[len(owner):]
}

func (d digest) name(field string) string { return packedPrefix + hex.EncodeToString(d[:]) + field }

// packedName returns the name under which an entry is packed.
func packedName(name string) string {
	if strings.HasPrefix(name, packedPrefix) {
		return name
	}
	owner, field := split(name)
	return digestOf(owner).name(field)
}

// parsePackedName reports false for an entry that is not packed.
func parsePackedName(name string) (owner digest, field string, packed bool) {
	rest, found := strings.CutPrefix(name, packedPrefix)
	if !found || len(rest) < 2*digestSize {
		return owner, "", false
	}
	_, err := hex.Decode(owner[:], []byte(rest[:2*digestSize]))
	return owner, rest[2*digestSize:], err == nil
}

// Unpack returns the entries, with their names back where the owner is known. Known
// lists owners, such as stores, or names of their numbers.
func Unpack(entries map[string]int64, known []string) map[string]int64 {
	owners := map[digest]string{}
	for _, name := range known {
		owner, _ := split(name)
		owners[digestOf(owner)] = owner
	}
	named := make(map[string]int64, len(entries))
	for name, value := range entries {
		if d, field, packed := parsePackedName(name); packed && owners[d] != "" {
			name = owners[d] + field
		}
		keepLarger(named, name, value)
	}
	return named
}

// inVersion1 reports whether the release that knows no packed tables has a use for an entry.
// It describes that release, so it never changes.
func inVersion1(name string) bool {
	owner, field := split(name)
	if strings.HasPrefix(owner, packedPrefix) || strings.Contains(owner, "/") {
		return false
	}
	switch kind, _, _ := strings.Cut(strings.TrimPrefix(field, ":"), ":"); kind {
	case "seen", "time", "rows", "history", "process", "emitted", "emitted-rows", "progress",
		"releasing", "sequence", "l", "r", "event time", "wall clock":
		return true
	case "": // One of Java's, which a takeover keeps.
		return true
	default: // A punctuation's starts with its index.
		return '0' <= kind[0] && kind[0] <= '9'
	}
}
