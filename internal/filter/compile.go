// Package filter picks messages by CEL expressions. It bounds what an expression can cost, and knows no broker.
package filter

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	lru "github.com/hashicorp/golang-lru/v2"

	"iggy-gateway/internal/iggy"
)

// The limits on an expression's form. cost.go has those on its work.
const (
	longestText  = 2048 // bytes
	deepestLevel = 32
	// largestRegex is in instructions of the compiled pattern, where a{1000} takes a thousand.
	largestRegex = 1000
)

// An Expression is a compiled condition on a message. It is safe for concurrent use.
type Expression struct {
	text    string
	root    ast.Expr
	program cel.Program
	// costly is true if evaluating it can take much longer than encoding the message would.
	costly bool
}

// String returns the text that was compiled, or nothing for a nil Expression.
func (e *Expression) String() string {
	if e == nil {
		return ""
	}
	return e.text
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable(headersName, cel.MapType(cel.StringType, cel.StringType)),
		cel.Variable(payloadName, cel.DynType),
		cel.Variable(textName, cel.StringType),
		cel.Variable(idName, cel.StringType),
		cel.Variable(topicName, cel.StringType),
		cel.Variable(partitionName, cel.IntType),
		cel.Variable(offsetName, cel.IntType),
		cel.Variable(timestampName, cel.IntType),
		cel.Variable(claimsName, cel.MapType(cel.StringType, cel.DynType)),
		cel.CrossTypeNumericComparisons(true),
		cel.ParserRecursionLimit(deepestLevel),
		cel.ParserErrorRecoveryLimit(1),
		cel.RegexProgramSizeLimit(largestRegex),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
	)
})

// compiled lets the thousands of tokens that differ only in their claims share one Expression.
var compiled, _ = lru.New[string, *Expression](1024) // fails only for a size below 1

// Compile checks an expression. Its error blames the field where.
func Compile(text string) (*Expression, error) {
	if known, ok := compiled.Get(text); ok {
		return known, nil
	}
	switch {
	case strings.TrimSpace(text) == "":
		return nil, refuse(`is empty. Leave it out, or give a condition such as headers.level == "error"`)
	case len(text) > longestText:
		return nil, refuse("is too long: it has %d bytes, and may have %d", len(text), longestText)
	case !utf8.ValidString(text):
		return nil, refuse("is not UTF-8")
	}
	costlyLane <- struct{}{} // a long expression takes milliseconds to compile
	defer func() { <-costlyLane }()
	expression, err := compile(text)
	if err == nil {
		compiled.Add(text, expression)
	}
	return expression, err
}

func compile(text string) (*Expression, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		return nil, explain(issues.Errors()[0], text, variableNames)
	}
	if result := checked.OutputType(); !result.IsExactType(cel.BoolType) && !result.IsExactType(cel.DynType) {
		return nil, refuse("must be true or false for a message, and gives a value of type %s. Compare it with something", result)
	}
	estimate, err := env.EstimateCost(checked, typicalSizes{})
	if err != nil {
		return nil, err
	}
	if estimate.Max > highestEstimate {
		return nil, refuse("is too costly: on a typical message it could take %d steps, and may take %d. Nest fewer loops, or search less often", estimate.Max, highestEstimate)
	}

	tree := checked.NativeRep()
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	// Counting steps is slow. Without loops and joins, each step is taken once and makes nothing larger than the message.
	canRunAway := hasLoop(tree) || calls(tree, operators.Add)
	if canRunAway {
		options = append(options, cel.CostLimit(mostSteps))
	}
	program, err := env.Program(checked, options...)
	if err != nil {
		return nil, refuse("cannot be used: %v", err)
	}
	costly := canRunAway || calls(tree, overloads.Matches) || estimate.Max > cheapEstimate
	return &Expression{text: text, root: tree.Expr(), program: program, costly: costly}, nil
}

func hasLoop(tree *ast.AST) bool {
	return len(ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.ComprehensionKind))) > 0
}

func calls(tree *ast.AST, function string) bool {
	return len(ast.MatchDescendants(ast.NavigateAST(tree), ast.FunctionMatcher(function))) > 0
}

func refuse(format string, args ...any) error {
	return iggy.Invalid(iggy.InvalidFilter, "where", format, args...)
}

// explain says where an expression is wrong, and why.
func explain(fault *cel.Error, text string, variables []string) error {
	why, _, _ := strings.Cut(fault.Message, " (in container")
	switch {
	case strings.Contains(why, "recursion"):
		return refuse("is too deep: it may have %d levels", deepestLevel)
	case strings.HasPrefix(why, "undeclared reference"):
		why += ". The variables are " + strings.Join(variables, ", ") + ", and a string needs quotes"
	case strings.Contains(why, "no matching overload") && strings.Contains(text, headersName):
		why += ". A header is a string, which int() or double() makes a number"
	}
	lines, line := strings.Split(text, "\n"), fault.Location.Line()
	if line < 1 || line > len(lines) {
		return refuse("does not compile: %s", why)
	}
	const shown = 24
	characters := []rune(lines[line-1])
	column := min(max(fault.Location.Column(), 0), len(characters))
	marked := slices.Concat(characters[max(column-shown, 0):column], []rune("▸"), characters[column:min(column+shown, len(characters))])
	place := fmt.Sprint("column ", column+1)
	if len(lines) > 1 {
		place = fmt.Sprintf("line %d, %s", line, place)
	}
	return refuse("does not compile at %s (%s): %s", place, string(marked), why)
}
