package writeout

// PlanOver is [Plan] with the old application's record at hand.
var PlanOver = plan
