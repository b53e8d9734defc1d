package api

import (
	"maps"
	"slices"
	"strings"
)

const (
	// MaxName caps the name of a gateway or a token, and a label's key or value.
	MaxName   = 63
	maxLabels = 32
)

// NameRune reports whether a name may have the character.
func NameRune(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '-' || r == '_'
}

// CheckName refuses a name that would need quoting in a shell or a rule, or pass for a flag.
func CheckName(what, name string) error {
	if name == "" || len(name) > MaxName || name[0] == '-' || strings.ContainsFunc(name, func(r rune) bool { return !NameRune(r) }) {
		return Invalid("%s is %.80q; use 1 to %d letters, digits, dots, hyphens and underscores, with no hyphen first", what, name, MaxName)
	}
	return nil
}

// CheckLabels refuses labels that a gateway cannot have.
func CheckLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return Invalid("there are %d labels, and the limit is %d", len(labels), maxLabels)
	}
	for key, value := range labels {
		if err := CheckName("a label's key", key); err != nil {
			return err
		}
		if err := CheckName("the value of the label "+key, value); err != nil {
			return err
		}
	}
	return nil
}

// ParseLabels reads labels that are each "key=value".
func ParseLabels(pairs []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(strings.TrimSpace(pair), "=")
		if !ok {
			return nil, Invalid("%.80q is not a label; write KEY=VALUE", pair)
		}
		if earlier, given := labels[key]; given && earlier != value {
			return nil, Invalid("the label %.80s is given twice; a gateway has one value for it", key)
		}
		labels[key] = value
	}
	return labels, CheckLabels(labels)
}

// FormatLabels writes labels as "key=value,key=value".
func FormatLabels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}

// HasLabels reports whether labels has all of wanted.
func HasLabels(labels, wanted map[string]string) bool {
	for key, value := range wanted {
		if labels[key] != value {
			return false
		}
	}
	return true
}
