package batch

// CoProcess is a processor that forwards the records of two streams, the second's values [Mapped].
// It fails on a record that is more than Grace behind the watermark.
const CoProcess Op = "CoProcess"

func init() {
	define(CoProcess, definition{
		signatures: [][]Shape{{AStream, AStream}},
		admit: func(s Step, in []node) error {
			if !absorbs(s.Grace, max(in[0].disorder, in[1].disorder)) {
				return ErrLate
			}
			return nil
		},
		compute: func(_ Step, in []node) node {
			return merge(in[0].placed(), stateless(Step{Op: MapValues}, in[1].placed()))
		},
	})
}
