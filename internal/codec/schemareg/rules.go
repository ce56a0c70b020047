package schemareg

import (
	"fmt"
	"slices"
	"strings"
)

// ruleSet is a schema's data contract: what Confluent's serializers do to each value,
// such as encrypting a field. We run no rules, so one that applies is an error.
type ruleSet struct {
	Domain    []rule `json:"domainRules"`
	Encoding  []rule `json:"encodingRules"`
	Migration []rule `json:"migrationRules"`
	// EnableAt says who runs the rules. Empty means everyone.
	EnableAt string `json:"enableAt"`
}

type rule struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Mode     string `json:"mode"`
	Disabled bool   `json:"disabled"`
}

// direction is the word that a rule's mode holds if it applies: WRITEREAD and UPDOWN hold two.
type direction string

const (
	onWrite direction = "WRITE"
	onRead  direction = "READ"
	// onDowngrade is for a reader with an older schema than the writer's.
	onDowngrade direction = "DOWN"
)

// checkRules fails if a schema has a rule that a client should run.
func (p Policy) checkRules(schema registered, when direction) error {
	set := schema.Rules
	if p.IgnoreAllRules || slices.Contains([]string{"NONE", "GATEWAY", "SERVER"}, set.EnableAt) {
		return nil
	}
	for _, r := range slices.Concat(set.Domain, set.Encoding, set.Migration) {
		if strings.Contains(r.Mode, string(when)) && !r.Disabled && !slices.Contains(p.IgnoredRules, r.Name) {
			return fmt.Errorf("subject %q has the %.40s rule %.80q (mode %.20s), and this serde runs no rules: "+
				"if the data is right without it, use registry.IgnoreRules(%.80q)", schema.Subject, r.Type, r.Name, r.Mode, r.Name)
		}
	}
	return nil
}
