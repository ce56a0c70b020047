package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"
)

// TopicSpec describes a topic to create.
type TopicSpec struct {
	Name       string
	Partitions int32
	// Replication is zero for the broker's default.
	Replication int16
	Configs     map[string]string
	// Optional names the configs to leave out if the cluster refuses them, the least needed first.
	Optional []string
}

func (s TopicSpec) without(name string) TopicSpec {
	s.Configs = maps.Clone(s.Configs)
	delete(s.Configs, name)
	return s
}

func (s TopicSpec) with(name, value string) TopicSpec {
	s = s.without(name)
	s.Configs[name] = value
	return s
}

// Validated is a topic that the cluster has agreed to create.
type Validated struct {
	// TopicSpec has the configs that the cluster takes.
	TopicSpec
	// Effective is all that the topic would have, as far as the cluster tells.
	Effective Configs
}

// Validate has the cluster check the creation of a topic, and changes nothing.
// If the topic exists, the error is [kerr.TopicAlreadyExists], and the configs are unchecked.
func (c *Cluster) Validate(ctx context.Context, spec TopicSpec) (Validated, error) {
	validate := func(spec TopicSpec) (Validated, error) {
		return c.requestTopic(ctx, spec, c.Admin.ValidateCreateTopics)
	}
	valid, err := dropUntilAccepted(spec, validate)
	if err != nil {
		return valid, err
	}
	// A refusal does not say which config it is for, so some that were dropped may be fine.
	wanted := map[string]string{}
	for _, name := range spec.Optional {
		if value, set := spec.Configs[name]; set && valid.Configs[name] == "" {
			wanted[name] = value
		}
	}
	// Kafka 4 refuses this name, so it is sent only where it may matter.
	mayLimit := len(valid.Effective) == 0 || slices.Contains(valid.Effective.TimestampLimits(), DifferenceLimitConfig)
	if mayLimit && slices.Contains(spec.Optional, DifferenceLimitConfig) {
		wanted[DifferenceLimitConfig] = NoLimit
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		fuller, err := validate(valid.with(name, wanted[name]))
		if err == nil {
			valid = fuller
		} else if !refusesConfigs(err) {
			return valid, err
		}
	}
	return valid, nil
}

// dropUntilAccepted leaves out one more optional config at each refusal.
func dropUntilAccepted(spec TopicSpec, request func(TopicSpec) (Validated, error)) (Validated, error) {
	valid, err := request(spec)
	for _, name := range spec.Optional {
		if _, set := spec.Configs[name]; set && refusesConfigs(err) {
			spec = spec.without(name)
			valid, err = request(spec)
		}
	}
	return valid, err
}

func refusesConfigs(err error) bool {
	return errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.PolicyViolation)
}

// asConfigError gives one code to the two by which brokers refuse a config. No retry mends either.
func asConfigError(err error) error {
	if errors.Is(err, kerr.InvalidRequest) {
		return fmt.Errorf("%w: %v", kerr.InvalidConfig, err)
	}
	return err
}

type createFunc = func(context.Context, int32, int16, map[string]*string, ...string) (kadm.CreateTopicResponses, error)

// requestTopic repeats one request until the controller answers it.
func (c *Cluster) requestTopic(ctx context.Context, spec TopicSpec, send createFunc) (Validated, error) {
	configs := map[string]*string{}
	for name, value := range spec.Configs {
		configs[name] = &value
	}
	replication := spec.Replication
	if replication == 0 {
		replication = -1
	}
	var response kadm.CreateTopicResponse
	err := c.Retry(ctx, fmt.Sprintf("create topic %q", spec.Name), func() error {
		responses, err := send(ctx, spec.Partitions, replication, configs, spec.Name)
		if err != nil {
			return err
		}
		response, err = responses.On(spec.Name, nil)
		switch {
		case err != nil:
			return err
		case response.Err == nil || errors.Is(response.Err, kerr.TopicAlreadyExists):
			return nil
		case response.ErrMessage != "":
			return fmt.Errorf("%w (%s)", asConfigError(response.Err), response.ErrMessage)
		}
		return asConfigError(response.Err)
	})
	valid := Validated{TopicSpec: spec, Effective: Configs{}}
	for name, config := range response.Configs {
		if config.Value != nil {
			valid.Effective[name] = *config.Value
		}
	}
	return valid, cmp.Or(err, response.Err)
}

// Create makes a topic unless it exists, and waits until it can be looked up.
func (c *Cluster) Create(ctx context.Context, spec TopicSpec) (topic Topic, err error) {
	// A topic that the controller still has may be on its way out, so the creation is repeated too.
	for backoff := (Backoff{}); ; {
		if err := c.create(ctx, spec); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return topic, err
		}
		found, err := c.Topics(ctx, []string{spec.Name})
		if err != nil || found[spec.Name].Partitions > 0 {
			return found[spec.Name], err
		}
		if err := backoff.Wait(ctx, c.Logger, fmt.Sprintf("create topic %q", spec.Name), kerr.UnknownTopicOrPartition); err != nil {
			return topic, err
		}
	}
}

func (c *Cluster) create(ctx context.Context, spec TopicSpec) error {
	valid, err := c.Validate(ctx, spec)
	if err != nil {
		return err
	}
	// Not every cluster applies its policy to a validation.
	made, err := dropUntilAccepted(valid.TopicSpec, func(spec TopicSpec) (Validated, error) {
		return c.requestTopic(ctx, spec, c.Admin.CreateTopics)
	})
	dropped := slices.DeleteFunc(slices.Sorted(maps.Keys(spec.Configs)), func(name string) bool {
		return made.Configs[name] == spec.Configs[name]
	})
	if err == nil && len(dropped) > 0 {
		c.Logger.Info("the cluster refuses optional configs, so a topic was made without them",
			zap.String("topic", spec.Name), zap.Strings("configs", dropped))
	}
	return err
}
