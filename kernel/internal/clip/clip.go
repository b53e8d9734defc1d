// Package clip shortens text to a limit. It never cuts a character in two, and marks each cut.
package clip

// Chars returns at most limit characters, of which the last is "…" if any were left out.
func Chars(text string, limit int) string {
	count, last := 0, 0
	for i := range text {
		if count++; count > limit {
			return text[:last] + "…"
		}
		last = i
	}
	return text
}
