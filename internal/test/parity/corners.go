package parity

import "strconv"

// cornerCases returns the cases of a topology that random input seldom makes. Every run has them.
func cornerCases(t Topology) []Case {
	switch t.Name {
	case "stream-stream-left-uneven":
		return []Case{
			// Java still holds the first record when its twin arrives late, and both systems emit the twin at once.
			cornerCase(t, 1, Sizes{Size: 12, Other: 1, Grace: 2},
				input("in-a", "a", "a", 29), input("in-a", "b", "b", 28), input("in-b", "a", "x", 37), input("in-a", "a", "a", 29)),
			// Two records arrive after their windows' ends but within the grace period, and one then finds a partner.
			cornerCase(t, 2, Sizes{Size: 1, Other: 1, Grace: 10},
				input("in-b", "b", "x", 25), input("in-a", "a", "a", 20), input("in-a", "c", "c", 20),
				input("in-b", "a", "b", 21), input("in-b", "b", "x", 31), input("in-b", "b", "x", 32)),
		}
	case "tumbling-to-null":
		// A tombstone moves no time, so the delete that follows is no expiry.
		tombstone := Message{Topic: "in-a", Key: []byte("a"), Time: 93}
		return []Case{cornerCase(t, 1, Sizes{Size: 11}, input("in-a", "a", "a", 70), tombstone, input("in-a", "a", "x", 67))}
	}
	return nil
}

func cornerCase(t Topology, number int, sizes Sizes, inputs ...Message) Case {
	c := Case{Topology: t.Name, Number: -number, Sizes: sizes, Program: t.programWith(sizes), CacheBytes: ampleCache}
	for i, in := range inputs {
		in.Headers = "n=" + strconv.Itoa(i)
		c.Events = append(c.Events, Event{Input: &in})
	}
	return c
}

func input(topic, key, value string, time int64) Message {
	return Message{Topic: topic, Key: []byte(key), Value: []byte(value), Time: time}
}
