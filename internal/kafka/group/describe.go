package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/kafka/cluster"
)

// Description is a group as its coordinator sees it.
type Description struct {
	// State is Kafka's word for it. A group that does not exist is "Dead".
	State string
	// Members are sorted by name.
	Members []Described
	// Operations has a bit for each ACL operation that the caller may do to the group.
	Operations int32
	// Foreign is the group's type, such as "streams", if it has members under another
	// protocol than the classic one. Those are not among Members.
	Foreign string
}

// Described is one member. Its profile and assignment are empty during a rebalance,
// and for a member that is not Millrace.
type Described struct {
	// Name is the instance id, or else the member id.
	Name, Host string
	Profile    Profile
	Assignment Assignment
}

// Reads reports whether any member is known to read a topic.
func (d Description) Reads(topic string) bool {
	return slices.ContainsFunc(d.Members, func(m Described) bool {
		return slices.ContainsFunc(m.Profile.Subtopologies, func(g Subtopology) bool { return g.Inputs[topic] > 0 })
	})
}

// Unsettled reports whether some member's profile is unknown.
func (d Description) Unsettled() bool {
	return slices.ContainsFunc(d.Members, func(m Described) bool { return m.Profile.Process == "" })
}

// Describe looks at a group from outside.
func Describe(ctx context.Context, c *cluster.Cluster, name string) (d Description, err error) {
	err = c.Retry(ctx, fmt.Sprintf("describe group %q", name), func() error {
		request := kmsg.NewPtrDescribeGroupsRequest()
		request.Groups = []string{name}
		request.IncludeAuthorizedOperations = true
		response, err := request.RequestWith(ctx, c.Client)
		if err != nil {
			return err
		}
		if len(response.Groups) != 1 {
			return errors.New("the broker's answer leaves out the group")
		}
		g := response.Groups[0]
		if err := kerr.ErrorForCode(g.ErrorCode); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return err
		}
		d = Description{State: cmp.Or(g.State, "Dead"), Operations: g.AuthorizedOperations}
		for _, member := range g.Members {
			d.Members = append(d.Members, describeMember(member))
		}
		if len(d.Members) == 0 && d.State != "Empty" {
			return d.findForeign(ctx, c, name)
		}
		return nil
	})
	slices.SortFunc(d.Members, func(a, b Described) int { return cmp.Compare(a.Name, b.Name) })
	return d, err
}

// findForeign lists the groups, because Kafka describes one of any other type as absent.
// It asks the coordinator alone, so that it works while another broker is down.
func (d *Description) findForeign(ctx context.Context, c *cluster.Cluster, name string) error {
	coordinator := kadm.NewClient(c.Client).FindGroupCoordinators(ctx, name)[name]
	if coordinator.Err != nil {
		return coordinator.Err
	}
	listed, err := kmsg.NewPtrListGroupsRequest().RequestWith(ctx, c.Client.Broker(int(coordinator.NodeID)))
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(listed.ErrorCode); err != nil {
		return err
	}
	for _, g := range listed.Groups {
		if g.Group != name || slices.Contains([]string{"", "Empty", "Dead"}, g.GroupState) {
			continue
		}
		if g.GroupType != "" && g.GroupType != "classic" {
			d.State = g.GroupState
			d.Foreign = g.GroupType
		} else if d.State == "Dead" {
			return errors.New("the group has just gained members")
		}
	}
	return nil
}

func describeMember(member kmsg.DescribeGroupsResponseGroupMember) Described {
	d := Described{Name: member.MemberID, Host: member.ClientHost}
	if member.InstanceID != nil {
		d.Name = *member.InstanceID
	}
	if s, err := decodeSubscription(member.ProtocolMetadata); err == nil {
		d.Profile = s.Profile
	}
	if r, err := decodeReply(member.MemberAssignment); err == nil {
		d.Assignment = r.Assignment
	}
	return d
}

// Describe describes the member's own group.
func (m *Member) Describe(ctx context.Context) (Description, error) {
	return Describe(ctx, m.config.Cluster, m.config.Group)
}
