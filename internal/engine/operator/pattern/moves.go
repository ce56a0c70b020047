package pattern

// move is what a record does to a partial match.
type move int

const (
	passOver move = iota
	repeat
	advance
	abandon
)

// meetsAll reports whether the record in hand meets conditions, for one partial match.
type meetsAll func(conditions []Condition) (bool, error)

// count returns how many records the partial match has taken in its current stage.
func (p *partial) count() (count int) {
	for i := len(p.taken) - 1; i >= 0 && p.taken[i].stage == p.last().stage; i-- {
		count++
	}
	return count
}

// satisfied reports whether the current stage has enough records.
func (r *rules) satisfied(p *partial) bool { return p.count() >= r.stages[p.last().stage].Least }

// hasAllRecords reports whether the last stage has enough records.
func (r *rules) hasAllRecords(p *partial) bool {
	return p.last().stage == len(r.stages)-1 && r.satisfied(p)
}

// complete reports whether a partial match is a match, with no need to wait for its time bound.
func (r *rules) complete(p *partial) bool {
	return r.hasAllRecords(p) && len(r.stages[p.last().stage].Forbids) == 0
}

func (r *rules) canRepeat(p *partial, interrupted bool) bool {
	stage := &r.stages[p.last().stage]
	return p.count() < stage.Most && (!interrupted || !stage.InARow)
}

func (r *rules) canAdvance(p *partial, interrupted bool) bool {
	next := p.last().stage + 1
	return next < len(r.stages) && r.satisfied(p) && (!interrupted || !r.stages[next].Adjacent)
}

// choose returns the first move that the record in hand allows. A partial match never goes back on one.
func (r *rules) choose(p *partial, meets meetsAll) (move, error) {
	current := p.last().stage
	if r.canAdvance(p, p.interrupted) {
		if met, err := meets(r.stages[current+1].Accepts); met || err != nil {
			return advance, err
		}
	}
	if r.canRepeat(p, p.interrupted) {
		if met, err := meets(r.stages[current].Accepts); met || err != nil {
			return repeat, err
		}
	}
	if r.satisfied(p) {
		for _, forbidden := range r.stages[current].Forbids {
			if met, err := meets(forbidden); met || err != nil {
				return abandon, err
			}
		}
	}
	if r.canRepeat(p, true) || r.canAdvance(p, true) || r.hasAllRecords(p) {
		return passOver, nil
	}
	return abandon, nil
}

// apply makes a move other than abandon, with the record that has an index.
func (p *partial) apply(m move, index int64) {
	p.interrupted = m == passOver
	switch m {
	case repeat:
		p.taken = append(p.taken, taken{index: index, stage: p.last().stage})
	case advance:
		p.taken = append(p.taken, taken{index: index, stage: p.last().stage + 1})
	}
}
