package batch

// Batches is [Async] in calls of up to N records.
const Batches Op = "Batches"

func init() {
	define(Batches, definition{
		signatures: [][]Shape{{AStream}},
		compute:    func(_ Step, in []node) node { return stateless(Step{Op: Async}, in[0]) },
	})
}
