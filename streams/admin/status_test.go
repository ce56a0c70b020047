package admin_test

import (
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func TestStatusShowsMembersTasksAndLag(t *testing.T) {
	s := apptest.NewSite(t, 1)
	status := func() admin.GroupStatus {
		status, err := admin.Status(t.Context(), newApp(s, counting(s, "counts")))
		apptest.Must(t, err)
		return status
	}
	reader, counter := streams.TaskID{Subtopology: s.In}, streams.TaskID{Subtopology: "counts-repartition"}
	s.Send("a", "b")
	apptest.Equal(t, status(), admin.GroupStatus{Application: s.ID, State: "Dead", Lag: 2, Tasks: []admin.Task{
		{ID: reader, Lag: 2, Inputs: []admin.Input{{Topic: s.In, Committed: -1, End: 2, Lag: 2}}},
		{ID: counter, Inputs: []admin.Input{{Topic: s.ID + "-counts-repartition", Committed: -1}}},
	}})

	in := s.Start(counting(s, "counts"), streams.InstanceID("pod-0"), streams.Tag("rack", "a"))
	s.WantCounts(in, counts{"a": 1, "b": 1})
	running := status()
	apptest.Equal(t, running.Members, []admin.Member{
		{
			Name:    "pod-0",
			Host:    running.Members[0].Host,
			Workers: 2,
			Tags:    map[string]string{"rack": "a"},
			Active:  []streams.TaskID{reader, counter},
		},
	})
	apptest.Equal(t, []string{running.State, running.Tasks[0].Owner, running.Tasks[1].Owner}, []string{"Stable", "pod-0", "pod-0"})
	apptest.Equal(t, running.Lag, 0)

	in.Stop()
	s.Send("a", "a", "a")
	apptest.Equal(t, status().Tasks[0].Inputs, []admin.Input{{Topic: s.In, Committed: 2, End: 5, Lag: 3}})
}
