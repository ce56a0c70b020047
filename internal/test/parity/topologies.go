package parity

// Topology is a program whose sizes, such as $size and $grace, each case chooses.
type Topology struct {
	Name, Program string
	// Allow lists the deliberate differences that may show in this topology.
	Allow []Allowance
}

func topology(name, program string, allow ...Allowance) Topology {
	return Topology{Name: name, Program: program, Allow: allow}
}

func history(s Sizes) int64 { return s.Size + s.Grace }

// Topologies returns every topology that is compared.
func Topologies() []Topology {
	const out = " toStream to:out"
	const (
		retained          = "javaRetains:60000 "
		both              = "stream:in-a stream:in-b "
		keyed, values     = "stream:in-a groupByKey ", "stream:in-a groupValues "
		tumbling, hopping = "tumbling:$size:$grace ", "hopping:$size:$grace:$advance "
		sliding, sessions = "sliding:$size:$grace " + retained, "sessions:$size:$grace javaRetains:$history "
		// In the first, both inputs have the same records, and so the same event time.
		oneTopic  = "stream:in-a dup peek groupValues swap mapValues groupValues cogroup "
		twoTopics = "stream:in-a groupValues stream:in-b groupValues cogroup "
	)
	// Tombstones move a window's time only where they are counted, or where they pass a repartition topic.
	windowsExpire, sessionsExpire := expiryTombstones(windowExpiry(Message.complete)), expiryTombstones(sessionExpiry(Message.complete))
	countsExpire, rekeyedExpire := expiryTombstones(windowExpiry(Message.keyed)), expiryTombstones(windowExpiry(anyMessage))
	inner, left, outer := [2]bool{}, [2]bool{leftSide: true}, [2]bool{true, true}
	rekeyedJoin := streamJoin{even, inner, leftRekeyed}
	versionedA, versionedB := versionedByKey("in-a"), versionedByKey("in-b")
	return []Topology{
		topology("copy", "stream:in-a peek to:out"),
		topology("several-topics", "streamAll:in-a:in-b to:out"),
		topology("pattern", "streamPattern:in-a:in-b to:out"),
		topology("extractor", "streamDated:in-a to:out"),
		topology("topic-per-record", "stream:in-a toEach"),
		topology("filter", "stream:in-a dup filter to:out filterRecords to:out-b"),
		topology("map-values", "stream:in-a dup mapValues to:out dup mapValuesOrNull to:out mapRecordValues to:out"),
		topology("map", "stream:in-a dup selectKey to:out dup map to:out mapRecords to:out"),
		topology("flat-map", "stream:in-a dup flatMapValues to:out dup flatMap to:out flatMapRecords to:out"),
		topology("branch", "stream:in-a branch to:out-c to:out-b to:out"),
		topology("merge", "stream:in-a dup mapValues merge stream:in-b merge to:out"),
		topology("repartition", "stream:in-a flatMapRecords repartition to:out", repartitionKeepsNullKeys()),

		topology("count", "stream:in-a groupByKey count"+out),
		topology("reduce", "stream:in-a groupByKey reduce"+out),
		topology("reduce-to-null", "stream:in-a groupByKey reduceOrNull"+out, changelogTombstoneTime()),
		topology("aggregate", "stream:in-a groupByKey aggregate"+out),
		topology("aggregate-to-null", "stream:in-a groupByKey aggregateOrNull"+out, changelogTombstoneTime()),
		topology("several-updates", "stream:in-a flatMapValues groupByKey aggregate"+out, changelogCoalesced()),
		topology("word-count", "stream:in-a flatMapValues groupBy count"+out),
		topology("aggregate-twice", "stream:in-a mapRecords groupByKey count toStream groupBy aggregate"+out),

		topology("table", "table:in-a"+out),
		topology("to-table", "stream:in-a mapRecords toTable"+out),
		topology("table-filter", "table:in-a filterRows"+out),
		topology("table-filter-stored", "table:in-a filterRowsStored"+out),
		topology("table-map-values", "table:in-a dup mapRowsOrNull toStream to:out-b mapRows"+out),
		topology("table-map-values-stored", "table:in-a mapRowsStored"+out),
		topology("aggregate-filter", "stream:in-a groupByKey reduceOrNull filterRows"+out, changelogTombstoneTime()),
		topology("regroup-count", "table:in-a regroup countRows"+out),
		topology("regroup-reduce", "table:in-a regroup reduceRows"+out),
		topology("regroup-aggregate", "table:in-a regroup aggregateRows"+out),
		topology("regroup-to-null", "table:in-a regroup aggregateRowsOrNull"+out, changelogTombstoneTime()),
		topology("regroup-view", "table:in-a filterRows mapRows regroup aggregateRows"+out),
		topology("regroup-counts", "stream:in-a groupByKey count regroup countRows"+out, newRowHasNoOldValue()),
		topology("versioned-table", "table:in-a:$history filterRows mapRows"+out),
		topology("versioned-regroup", "table:in-a:$history regroup aggregateRows"+out, versionedDeleteIsKept(versionedRegrouped())),

		topology("stream-stream-inner", both+"join:$size:$size:$grace to:out", streamJoin{even, inner, byTopic}.allowances()...),
		topology("stream-stream-inner-uneven", both+"join:$size:$other:$grace to:out", streamJoin{uneven, inner, byTopic}.allowances()...),
		topology("stream-stream-left", both+"leftJoin:$size:$size:$grace to:out", streamJoin{even, left, byTopic}.allowances()...),
		topology("stream-stream-left-uneven", both+"leftJoin:$size:$other:$grace to:out",
			streamJoin{uneven, left, byTopic}.allowances()...),
		topology("stream-stream-outer", both+"outerJoin:$size:$size:$grace to:out", streamJoin{even, outer, byTopic}.allowances()...),
		topology("stream-stream-outer-uneven", both+"outerJoin:$size:$other:$grace to:out",
			streamJoin{uneven, outer, byTopic}.allowances()...),
		topology("stream-stream-self", "stream:in-a dup peek swap mapValues join:$size:$size:$grace to:out",
			streamJoin{even, inner, toBothSides}.allowances()...),
		topology("stream-stream-rekeyed", "stream:in-a selectKey stream:in-b join:$size:$size:$grace to:out",
			append(rekeyedJoin.allowances(), rekeyedJoin.timeWaitsForUpstream())...),
		topology("stream-table-grace", "stream:in-a table:in-b:$history joinTable:$grace to:out",
			joinGraceKeepsHistory(false), versionedDeleteIsKept(versionedB)),
		topology("stream-table-grace-left", "stream:in-a withKeys table:in-b:$history leftJoinTable:$grace to:out",
			joinGraceKeepsHistory(true), versionedDeleteIsKept(versionedB)),
		topology("stream-table-inner", "stream:in-a table:in-b joinTable to:out"),
		topology("stream-table-left", "stream:in-a table:in-b leftJoinTable to:out"),
		topology("stream-table-rekeyed", "stream:in-a mapRecords table:in-b filterRows mapRowsOrNull leftJoinTable to:out"),
		topology("stream-versioned", "stream:in-a stream:in-b toTable:$history leftJoinTable to:out", versionedDeleteIsKept(versionedB)),
		topology("stream-global-inner", "stream:in-a global:in-b joinGlobal to:out"),
		topology("stream-global-left", "stream:in-a global:in-b leftJoinGlobal to:out"),
		topology("table-table-inner", "table:in-a table:in-b joinRows"+out),
		topology("table-table-to-null", "table:in-a table:in-b joinRowsOrNull"+out),
		topology("table-table-left", "table:in-a table:in-b leftJoinRows"+out),
		topology("table-table-outer", "table:in-a table:in-b outerJoinRows"+out),
		topology("table-table-views", "table:in-a filterRows stream:in-b groupByKey aggregateOrNull outerJoinRows"+out,
			changelogTombstoneTime(), newRowHasNoOldValue()),
		topology("table-table-regroup", "table:in-a table:in-b leftJoinRows regroup aggregateRows"+out),
		topology("table-table-versioned", "table:in-a:$history table:in-b:$history outerJoinRows"+out,
			versionedDeleteIsKept(versionedA, versionedB)),
		topology("foreign-key-inner", "table:in-a table:in-b joinForeign"+out, foreignKeyKeepsEmptyValues(true)),
		topology("foreign-key-left", "table:in-a table:in-b leftJoinForeign"+out, foreignKeyKeepsEmptyValues(false)),
		topology("foreign-key-versioned", "table:in-a:$history table:in-b:$history leftJoinForeign"+out,
			foreignKeyKeepsEmptyValues(false), versionedDeleteIsKept(versionedA, versionedForeign())),

		topology("tumbling-count", keyed+tumbling+"count toWindows:out", countsExpire),
		topology("tumbling-reduce", values+tumbling+"reduce mapWindows to:out", windowsExpire),
		topology("tumbling-to-null", values+tumbling+"aggregateOrNull toWindows:out", windowsExpire, changelogTombstoneTime()),
		topology("tumbling-final", values+tumbling+retained+"aggregate:final toWindows:out", windowsExpire),
		topology("tumbling-until-closed", keyed+tumbling+"count:suppressed toWindows:out", countsExpire, releasedHeaders()),
		topology("tumbling-rekeyed", "stream:in-a groupBy "+tumbling+"aggregate toWindows:out", rekeyedExpire),
		topology("tumbling-rekeyed-final", "stream:in-a groupBy "+tumbling+retained+"count:final toWindows:out",
			rekeyedExpire, releasedHeaders()),
		topology("hopping-count", keyed+hopping+"count mapWindows to:out", countsExpire),
		topology("hopping-aggregate", values+hopping+"aggregate toWindows:out", windowsExpire),
		topology("hopping-final", values+hopping+retained+"reduce:final toWindows:out", windowsExpire),
		topology("hopping-until-closed", values+hopping+"aggregate:suppressed toWindows:out", windowsExpire, releasedHeaders()),
		topology("sliding-count", keyed+sliding+"count mapWindows to:out", windowsExpire, changelogCoalesced()),
		topology("sliding-reduce", keyed+sliding+"reduce toWindows:out", windowsExpire, changelogCoalesced()),
		topology("sliding-aggregate", keyed+sliding+"aggregate toWindows:out", windowsExpire, changelogCoalesced()),
		topology("sliding-final", keyed+sliding+"aggregate:final toWindows:out", windowsExpire, changelogCoalesced()),
		topology("session-count", keyed+sessions+"count toSessions:out", expiryTombstones(sessionExpiry(Message.keyed)),
			changelogCoalesced(), sessionUpdatesKeepHeaders()),
		topology("session-reduce", values+sessions+"reduce mapWindows to:out", sessionsExpire,
			changelogCoalesced(), sessionUpdatesKeepHeaders()),
		topology("session-aggregate", values+sessions+"aggregate toSessions:out", sessionsExpire,
			changelogCoalesced(), sessionUpdatesKeepHeaders()),
		topology("session-to-null", values+sessions+"aggregateOrNull toSessions:out", sessionsExpire,
			changelogCoalesced(), sessionUpdatesKeepHeaders()),
		topology("session-final", values+sessions+retained+"aggregate:final toSessions:out",
			sessionsExpire, changelogCoalesced(), closedSessionsStayClosed()),
		topology("suppress", "table:in-a suppress:$grace"+out),
		topology("suppress-bounded", keyed+"aggregate suppress:$history:2"+out),
		topology("suppress-regroup", "table:in-a suppress:$size regroup aggregateRows"+out, suppressOldValue()),
		topology("suppress-lookup", "stream:in-a table:in-b suppress:$size leftJoinTable to:out"),
		topology("suppress-windows", values+tumbling+"reduce suppress:$other toWindows:out", windowsExpire),
		topology("cogroup", twoTopics+"aggregate"+out),
		topology("cogroup-hopping", oneTopic+hopping+"aggregate toWindows:out", windowsExpire, changelogCoalesced()),
		topology("cogroup-sliding", oneTopic+sliding+"aggregate toWindows:out", windowsExpire, changelogCoalesced()),
		topology("cogroup-session", oneTopic+sessions+"aggregate toSessions:out", sessionsExpire,
			changelogCoalesced(), sessionUpdatesKeepHeaders()),
		topology("cogroup-two-topics", twoTopics+tumbling+"aggregate toWindows:out", windowsExpire, cogroupSharesTime()),

		topology("record-metadata", "streamAll:in-a:in-b metadata to:out"),
		topology("punctuate-stream-time", "stream:in-a punctuateStream:$size to:out"),
		topology("punctuate-stream-time-from", "stream:in-a punctuateStream:$size:$grace to:out"),
		topology("punctuate-wall-clock", "stream:in-a punctuateWall:$size to:out"),
		topology("punctuate-wall-clock-from", "stream:in-a punctuateWall:$size:$grace to:out"),
		topology("key-value-store", "stream:in-a keyValueStore to:out"),
		topology("window-store", "stream:in-a windowStore:$size:$history to:out", windowsExpire,
			expiredWritesNotLogged(windowExpiry(Message.complete)), deleteKeepsStoreTime(false)),
		topology("session-store", "stream:in-a sessionStore:$history to:out", sessionsExpire,
			expiredWritesNotLogged(sessionExpiry(Message.complete)), deleteKeepsStoreTime(true)),
		topology("versioned-store", "stream:in-a versionedStore:$history to:out", versionedDeleteIsKept(versionedA)),
	}
}
