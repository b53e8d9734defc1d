package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

// say prints a line. An argument may hold a stranger's text.
func (a *app) say(format string, args ...any) error {
	_, err := fmt.Fprintln(a.stdout, visibleLines(fmt.Sprintf(format, args...)))
	return err
}

// printList prints a row for each item, or none if there are no items.
func printList[T any](a *app, list api.List[T], none, header string, row func(T) []string) error {
	if len(list.Items) == 0 {
		return a.say("%s", none)
	}
	rows := make([][]string, len(list.Items))
	for i, item := range list.Items {
		rows[i] = row(item)
	}
	err := a.printTable(strings.Split(header, ","), rows)
	if list.More {
		fmt.Fprintln(a.stderr, "There are more; narrow the list, or raise --limit.")
	}
	return err
}

func when(t time.Time, zero string) string {
	if t.IsZero() {
		return zero
	}
	return t.Local().Format(time.DateTime)
}

func number(n int64) string { return strconv.FormatInt(n, 10) }

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

func shortened(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit]) + "…"
	}
	return text
}

func orDash(text string) string { return cmp.Or(text, "-") }

func parseIDs(args []string) (ids api.IDs, _ error) {
	for _, arg := range args {
		id, err := strconv.ParseInt(arg, 10, 64)
		if err != nil {
			return ids, fmt.Errorf("%.40q is not an id; give the number from the list's first column", arg)
		}
		ids.IDs = append(ids.IDs, id)
	}
	return ids, nil
}

// timeFlag takes a time, or a span from now in the direction of its sign.
type timeFlag struct {
	into *time.Time
	sign time.Duration
}

const timeForms = "a span (90m, 12h, 30d), a date (2026-01-31) or an RFC 3339 time"

func past(into *time.Time) timeFlag   { return timeFlag{into, -1} }
func future(into *time.Time) timeFlag { return timeFlag{into, 1} }

func (timeFlag) Type() string   { return "time" }
func (timeFlag) String() string { return "" }

func (f timeFlag) Set(text string) error {
	span, err := time.ParseDuration(text)
	if digits, ok := strings.CutSuffix(text, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(digits, 10, 16)
		span = time.Duration(days) * 24 * time.Hour
	}
	if err == nil && span >= 0 {
		*f.into = time.Now().Add(f.sign * span)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			*f.into = at
			return nil
		}
	}
	return errors.New("want " + timeForms)
}

func addSelectorFlags(cmd *cobra.Command, selector *api.Selector) {
	cmd.Flags().StringVar(&selector.Gateway, "gateway", "", "only the gateway with this `name`")
	cmd.Flags().StringSliceVar(&selector.Labels, "label", nil, "only gateways with this label, as `key=value`")
}

// readText reads a file, or stdin for "-", in UTF-8 or as its byte order mark says.
func readText(stdin io.Reader, path string, limit int64) (string, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		stdin = file
	}
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(stdin, unicode.BOMOverride(transform.Nop)), limit+1))
	switch {
	case err != nil:
		return "", err
	case int64(len(data)) > limit:
		return "", fmt.Errorf("%s is larger than the limit of %d KiB", path, limit>>10)
	case !utf8.Valid(data):
		return "", fmt.Errorf("%s is not UTF-8; save it as that", path)
	}
	return string(data), nil
}
