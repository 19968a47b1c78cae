package filter

import (
	"runtime"

	"cel.dev/cel-go/common/cost"
)

// A step is CEL's unit of cost: about one operator, or ten characters that are searched or copied.
const (
	// highestEstimate bounds the steps that an expression could take on a message of typicalSizes.
	highestEstimate = 100_000
	// cheapEstimate is about what encoding such a message costs.
	cheapEstimate = 1000
	// mostSteps ends the evaluation of one real message, which then does not match.
	mostSteps = 200_000
)

// costlyLane bounds the processors that costly expressions use at once. However many callers
// bring one, they wait for each other, and not the sends, reads and cheap filters of the rest.
var costlyLane = make(chan struct{}, max(runtime.GOMAXPROCS(0)/4, 1))

// typicalSizes tells CEL's estimate how large the values in a message are.
type typicalSizes struct{}

func (typicalSizes) EstimateSize(node cost.AstNode) *cost.SizeEstimate {
	const wholeText, anyOther = 1000, 50
	if path := node.Path(); len(path) > 0 && path[0] == textName {
		return &cost.SizeEstimate{Max: wholeText}
	}
	return &cost.SizeEstimate{Max: anyOther}
}

func (typicalSizes) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}
