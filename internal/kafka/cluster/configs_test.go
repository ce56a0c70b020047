package cluster_test

import (
	"math"
	"slices"
	"testing"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

func TestEverySpellingOfALimitIsRead(t *testing.T) {
	const fallback, huge = 7, "18446744073709551615"
	for text, want := range map[string]struct {
		limit   int64
		message int
		bounded bool
	}{
		"":              {fallback, record.DefaultMaxRecordBytes, false},
		"[hidden]":      {fallback, record.DefaultMaxRecordBytes, false},
		"-1":            {cluster.Unlimited, record.DefaultMaxRecordBytes, false},
		"-2":            {cluster.Unlimited, record.DefaultMaxRecordBytes, false},
		cluster.NoLimit: {cluster.Unlimited, math.MaxInt32, false},
		huge:            {cluster.Unlimited, math.MaxInt32, false},
		"0":             {0, record.DefaultMaxRecordBytes, true},
		"5000":          {5000, 5000, true},
	} {
		configs := cluster.Configs{
			"cleanup.policy": "delete", "retention.ms": text, "max.message.bytes": text, cluster.PastLimitConfig: text,
		}
		limit, message := configs.Limit("retention.ms", fallback), configs.MaxMessageBytes()
		limitsTime := slices.Contains(configs.TimestampLimits(), cluster.PastLimitConfig)
		if limit != want.limit || message != want.message || configs.Expires() != want.bounded || limitsTime != want.bounded {
			t.Errorf("%q reads as %d, %d, %v and %v; want %+v", text, limit, message, configs.Expires(), limitsTime, want)
		}
	}
}
