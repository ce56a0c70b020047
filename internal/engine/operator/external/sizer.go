package external

// sizer chooses how many records the next batch has. After a refusal it halves the suspects until
// one is alone. It then grows from a small size, since refused records tend to come together.
type sizer struct {
	most, limit int
	// suspects is the number of records at the front of the queue among which one has been refused, or zero.
	suspects int
}

// sizeAfterRefusal is that of the first batch after a record has been given up.
const sizeAfterRefusal = 16

func newSizer(most int) sizer { return sizer{most: most, limit: most} }

func (s *sizer) next() int {
	if s.suspects > 0 {
		return (s.suspects + 1) / 2
	}
	return s.limit
}

func (s *sizer) written(count int) {
	if s.suspects > 0 {
		s.suspects = max(s.suspects-count, 0)
	} else {
		s.limit = min(2*s.limit, s.most)
	}
}

func (s *sizer) refused(count int) { s.suspects = count }

func (s *sizer) gaveUp() {
	s.suspects = 0
	s.limit = min(sizeAfterRefusal, s.most)
}

// timedOut keeps a sink that is too slow for a full batch from being given that for ever.
func (s *sizer) timedOut(count int) {
	s.suspects = 0
	if count > 0 {
		s.limit = (count + 1) / 2
	}
}
