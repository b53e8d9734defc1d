package replay

import (
	"fmt"
	"testing"

	"github.com/chela/chela/plugins/fleet/rules"
)

func TestFleetProbeSeesEveryReadOfTheArguments(t *testing.T) {
	for _, condition := range []string{
		`args.a == 1`, `args?.a?.b == 1`, `(args["a"] ?? "") contains "x"`, `"a" in args`, `len(args) > 0`,
		`any(values(args), string(#) matches "x")`, `any(split(tool, "_"), # in keys(args))`, `agent != "ü args" && 0 < args.n < 9 && args.m == 2`,
	} {
		policy, err := rules.Compile(fmt.Sprintf(`rules: [{id: r, when: %q, action: block}]`, `tool == "exec" && `+condition))
		if err != nil {
			t.Fatal(err)
		}
		if reads := argumentProbe(policy); !reads(t.Context(), rules.Call{Tool: "exec"}) || reads(t.Context(), rules.Call{Tool: "read"}) {
			t.Errorf("%s should read the arguments of exec alone", condition)
		}
	}
}
