package modelapi

import (
	"math/bits"

	"github.com/chela/chela/sdk/model"
)

// Thinking returns the level to ask for, which is empty when the request must say nothing of it.
// Models differ in the levels that they take, so each refusal moves it a step towards those that
// most have.
func (c *Call) Thinking(q Quirks) model.Thinking {
	level := c.Model.Thinking
	if level == "" && c.Model.Reasoning {
		level = model.ThinkAdaptive
	}
	for range bits.OnesCount16(uint16(q & thinkingSteps)) {
		level = commoner(level)
	}
	return level
}

func commoner(level model.Thinking) model.Thinking {
	switch level {
	case model.ThinkOff:
		return model.ThinkMinimal
	case model.ThinkMinimal:
		return model.ThinkLow
	case model.ThinkMax:
		return model.ThinkXHigh
	case model.ThinkXHigh:
		return model.ThinkHigh
	case model.ThinkAdaptive, "":
		return ""
	}
	return model.ThinkAdaptive
}

// nextThinking returns one more of thinkingSteps if the server has refused the level that was sent.
func (c *Call) nextThinking(r *Refusal, sent Quirks) Quirks {
	// OpenAI names only the value, and spells off as none.
	level := string(c.Thinking(sent))
	if level == "" || !r.Mentions("effort", "think", "reasoning", "output_config", "'"+level+"' is not", "'none' is not") ||
		!r.Mentions("support", "invalid value", "invalid think", "invalid option", "one of", "should be", "unrecognized", "unknown", "not permitted", "extra_forbidden") {
		return 0
	}
	return (sent&thinkingSteps<<1 | firstThinkingStep) & thinkingSteps
}
