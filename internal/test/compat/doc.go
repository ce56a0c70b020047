// Package compat keeps the stored formats open. Each directory of testdata is an
// application that an earlier release stopped half way, and the tests carry on from it.
//
// A recording is never changed, nor are the steps and the input that made it. If a
// test here fails, the change would break a deployed application. A new version of a
// format gets a recording beside the old ones:
//
//	go test ./internal/test/compat -run 'Record$' -record v3
//	go test ./internal/test/compat -run 'Record$' -record v3-wide
//
// The name's ending chooses the application. The narrow one has nearly every operator
// on one partition. The wide one has several partitions, and the formats that the other lacks.
// The crowded one has packed offset metadata. The ordered one has sorts, patterns, rankings,
// waiting joins, and calendar, combined and regrouped windows.
package compat
