package filter

import (
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
)

// A Formula is an expression over claims alone. It is safe for concurrent use.
type Formula struct{ program cel.Program }

var claimsEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable(claimsName, cel.MapType(cel.StringType, cel.DynType)),
		cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		ext.Strings(), // OAuth's scope is one string of words, which wants split
	)
})

// CompileCondition compiles a Formula for Holds. Its error is like that of Compile.
func CompileCondition(text string) (*Formula, error) { return compileFormula(text, cel.BoolType) }

// CompileText compiles a Formula for Text. Its error is like that of Compile.
func CompileText(text string) (*Formula, error) { return compileFormula(text, cel.StringType) }

func compileFormula(text string, want *cel.Type) (*Formula, error) {
	env, err := claimsEnvironment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		return nil, explain(issues.Errors()[0], text, []string{claimsName})
	}
	if result := checked.OutputType(); !result.IsExactType(want) && !result.IsExactType(cel.DynType) {
		return nil, refuse("must give a %s, and gives a value of type %s", want, result)
	}
	program, err := env.Program(checked, cel.EvalOptions(cel.OptOptimize), cel.CostLimit(mostSteps))
	if err != nil {
		return nil, refuse("cannot be used: %v", err)
	}
	return &Formula{program}, nil
}

// value returns nil if the Formula fails, as it does for a claim that is missing.
func (f *Formula) value(claims Claims) ref.Val {
	result, _, err := f.program.Eval(&subject{claims: claims})
	if err != nil {
		return nil
	}
	return result
}

// Holds reports whether the Formula is true.
func (f *Formula) Holds(claims Claims) bool { return f.value(claims) == types.True }

// Text returns the Formula's value if that is a string, a whole number or a bool, and otherwise nothing.
func (f *Formula) Text(claims Claims) string {
	switch value := f.value(claims).(type) {
	case types.String, types.Int, types.Uint, types.Bool:
		text, _ := value.ConvertToType(types.StringType).(types.String)
		return string(text)
	default:
		return ""
	}
}
