package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/plugins/fleet/local"
	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/tools/internal/subcommand"
)

// These commands run on a gateway's host. They reach its config and its process through chela
// itself, so they work whether or not the gateway is running.
func init() {
	register(newJoinCommand)
	register(newLeaveCommand)
	register(newMemberStatusCommand)
}

const (
	// memberSecretFile lies beside the config, which names it, so that the config can be shared.
	memberSecretFile = "fleet.secret"
	// memberPatience is how long join and leave wait for a running gateway, and leave for the server.
	memberPatience = 10 * time.Second
)

// thisHost is the chela of this host.
type thisHost struct{ stderr io.Writer }

// run returns what chela prints, and passes on its warnings.
func (h thisHost) run(ctx context.Context, stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, cmp.Or(os.Getenv("CHELA_BIN"), "chela"), args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", errors.New(cmp.Or(strings.TrimPrefix(strings.TrimSpace(stderr.String()), "chela: "), err.Error()))
	}
	_, err = stderr.WriteTo(h.stderr)
	return strings.TrimSpace(string(out)), err
}

func (h thisHost) decode(ctx context.Context, into any, args ...string) error {
	out, err := h.run(ctx, "", args...)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(out), into)
}

// membership is what the config says of the fleet. Its secret is not read.
type membership struct {
	Plugins struct {
		Deny    []string
		Entries struct {
			Fleet struct {
				Enabled bool
				Config  *struct {
					Servers []string
					Trust   string
				}
			}
		}
	}
	secretPath string
}

func (h thisHost) membership(ctx context.Context) (m membership, err error) {
	path, err := h.run(ctx, "", "config", "file")
	if err != nil {
		return m, err
	}
	m.secretPath = filepath.Join(filepath.Dir(path), memberSecretFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	err = h.decode(ctx, &m.Plugins, "config", "get", "plugins")
	return m, err
}

// configure sets the fleet's two keys in the config. Nil removes one.
func (h thisHost) configure(ctx context.Context, entry, provider any, flags ...string) error {
	type object = map[string]any
	patch, err := json.Marshal(object{"plugins": object{"entries": object{wire.PluginID: entry}}, "secrets": object{"providers": object{wire.PluginID: provider}}})
	if err == nil {
		_, err = h.run(ctx, string(patch), append([]string{"config", "patch", "--stdin"}, flags...)...)
	}
	return err
}

func (h thisHost) status(ctx context.Context) (status local.Status, err error) {
	err = thisHost{io.Discard}.decode(ctx, &status, "gateway", "call", local.StatusMethod, "--timeout", fmt.Sprint(memberPatience.Milliseconds()))
	return status, err
}

// await asks a running gateway until its status is as wanted, or patience ends.
func (h thisHost) await(ctx context.Context, wanted func(local.Status) bool) (local.Status, error) {
	for end := time.Now().Add(memberPatience); ; {
		status, err := h.status(ctx)
		if err != nil || wanted(status) || time.Now().After(end) {
			return status, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func newJoinCommand(a *app) *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "join URL[,URL...] TOKEN",
		Short: "Put this host's gateway under a fleet's policy",
		Long: "Join enrols this host's gateway, running or not, with a token from `chela fleet invite`. The token works once, and names\n" +
			"the server's keys. Several URLs are replicas of one server. A TOKEN of - is read from standard input.",
		Example: "  chela fleet join https://fleet.example.com:8443 \"$TOKEN\"",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[1] == "-" {
				text, err := io.ReadAll(io.LimitReader(a.stdin, 4<<10))
				if err != nil {
					return err
				}
				args[1] = string(text)
			}
			token, err := wire.ParseToken(args[1])
			if err != nil {
				return err
			}
			return a.join(cmd.Context(), strings.Fields(strings.ReplaceAll(args[0], ",", " ")), token, name)
		},
	}
	hostname, _ := os.Hostname()
	cmd.Flags().StringVar(&name, "name", hostname, "the gateway's name, unless the token gives it one")
	return cmd
}

func (a *app) join(ctx context.Context, servers []string, token wire.Token, name string) error {
	host, secret := thisHost{a.stderr}, wire.NewSecret()
	client, err := wire.NewClient(servers, token.Trust, secret)
	if err != nil {
		return err
	}
	defer client.Close()
	m, err := host.membership(ctx)
	switch joined := m.Plugins.Entries.Fleet.Config; {
	case err != nil:
		return err
	case joined != nil:
		return fmt.Errorf("this gateway is in the fleet at %s; run `chela fleet leave` first", strings.Join(joined.Servers, ", "))
	case slices.Contains(m.Plugins.Deny, wire.PluginID):
		return errors.New("plugins.deny in the config names fleet; remove it from there first")
	}
	provider := map[string]string{"source": "file", "path": memberSecretFile, "mode": "singleValue"}
	entry := map[string]any{"enabled": true, "config": map[string]any{
		"servers": servers, "trust": token.Trust.String(), "secret": map[string]string{"source": "file", "provider": wire.PluginID, "id": "value"},
	}}

	// The token works once, so all that could fail on this host is tried before it is spent.
	ledgerKey, err := host.run(ctx, "", "ledger", "key")
	if err != nil {
		return err
	}
	// On a new host this creates the starter config, which a dry run would not.
	if _, err := (thisHost{io.Discard}).run(ctx, "", "config", "patch", "{}"); err != nil {
		return err
	}
	if err := writeMemberSecret(m.secretPath, secret); err != nil {
		return err
	}
	var enrolled wire.Enrolled
	if err = (thisHost{io.Discard}).configure(ctx, entry, provider, "--dry-run"); err == nil {
		enrolled, err = wire.Enroll.Call(ctx, client, wire.Enrollment{Token: token.Secret, Name: name, LedgerKey: ledgerKey})
	}
	if err != nil {
		return errors.Join(fmt.Errorf("this gateway has not joined: %w", err), os.Remove(m.secretPath))
	}
	if err := host.configure(context.WithoutCancel(ctx), entry, provider); err != nil {
		return fmt.Errorf("the server knows this gateway as %s, but the config could not be changed; revoke it there, and join with a new token: %w", enrolled.Name, err)
	}

	status, err := host.await(ctx, func(s local.Status) bool { return s.Blocking == "" })
	if a.json {
		return a.printJSON(enrolled)
	}
	outcome := fmt.Sprintf("Policy in force: %s.", policyInForce(status))
	if err != nil {
		outcome = "The fleet's policy applies once the gateway starts."
	} else if status.Blocking != "" {
		outcome = "The gateway has no policy yet, and refuses tool calls until it has; see `chela fleet status`."
	}
	_, err = fmt.Fprintf(a.stdout, "Joined as %s. %s\n", visible(enrolled.Name), outcome)
	return err
}

func writeMemberSecret(path, secret string) error {
	// One that was left behind could be readable by others, or be a link.
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(secret + "\n")
	return errors.Join(err, file.Sync(), file.Close())
}

func newLeaveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "leave",
		Short: "Take this host's gateway out of its fleet",
		Long:  "Leave lets a running gateway finish sending its ledger, removes the fleet from the config, and tells the server.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.leave(cmd.Context()) },
	}
}

func (a *app) leave(ctx context.Context) error {
	host := thisHost{a.stderr}
	m, err := host.membership(ctx)
	joined := m.Plugins.Entries.Fleet.Config
	if err != nil {
		return err
	} else if joined == nil {
		return errors.New("this gateway is in no fleet")
	}
	var last struct{ Seq int64 }
	_ = host.decode(ctx, &last, "ledger", "tail", "-n", "1", "--json") // An empty ledger prints nothing.
	status, _ := host.await(ctx, func(s local.Status) bool { return s.Sent >= last.Seq || s.Problems["ledger"] != "" })
	if status.Sent < last.Seq {
		fmt.Fprintf(a.stderr, "warning: the server may lack the end of the ledger, which runs to entry %d; `chela ledger export` prints it\n", last.Seq)
	}
	if err := errors.Join(ctx.Err(), host.configure(ctx, nil, nil)); err != nil {
		return fmt.Errorf("this gateway is still in its fleet: %w", err)
	}
	untold := sayFarewell(ctx, local.Settings{Servers: joined.Servers, Trust: joined.Trust}, m.secretPath)
	if untold != nil {
		fmt.Fprintln(a.stderr, "warning: the server was not told, and will report this gateway as silent until it is revoked:", visible(untold.Error()))
	}
	if err := os.Remove(m.secretPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := host.run(ctx, "", "ledger", "release", wire.PluginID); err != nil {
		return err
	}
	if a.json {
		return a.printJSON(map[string]bool{"left": true, "serverTold": untold == nil})
	}
	_, err = fmt.Fprintln(a.stdout, "This gateway has left its fleet.")
	return err
}

func sayFarewell(ctx context.Context, settings local.Settings, secretPath string) error {
	secret, err := os.ReadFile(secretPath)
	if err != nil {
		return err
	}
	settings.Secret = strings.Trim(string(secret), "\ufeff \t\r\n")
	client, _, err := settings.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, memberPatience)
	defer cancel()
	_, err = wire.Leave.Call(ctx, client, wire.None{})
	if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.Code == wire.Revoked {
		return nil
	}
	return err
}

func newMemberStatusCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Say how this host's gateway stands with its fleet; exit 1 unless all is well",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			host := thisHost{a.stderr}
			m, err := host.membership(cmd.Context())
			fleet := m.Plugins.Entries.Fleet
			switch {
			case err != nil:
				return err
			case fleet.Config == nil:
				return errors.New("this gateway is in no fleet; `chela fleet join` enrols it, and `chela fleet overview` shows a server's fleet")
			case !fleet.Enabled || slices.Contains(m.Plugins.Deny, wire.PluginID):
				return errors.New("this gateway has joined a fleet, but the config turns the fleet plugin off; see `chela plugins list`")
			}
			status, err := host.status(cmd.Context())
			if err != nil {
				return fmt.Errorf("this gateway is in the fleet at %s, but cannot be asked: %w", strings.Join(fleet.Config.Servers, ", "), err)
			}
			if err := a.printMemberStatus(status); err != nil || status.Connected && status.Blocking == "" && len(status.Problems) == 0 {
				return err
			}
			return subcommand.ExitCode(1)
		},
	}
}

func (a *app) printMemberStatus(s local.Status) error {
	if a.json {
		return a.printJSON(s)
	}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		labels = append(labels, key+"="+s.Labels[key])
	}
	server, calls := s.Server, "judged by the policy; with no word from the server, refused from "+s.ClosesAt.Local().Format(time.DateTime)
	if !s.Connected {
		server += " (not connected)"
	}
	if s.Blocking != "" {
		calls = "all refused: " + s.Blocking
	}
	rows := [][]string{
		{"Labels:", cmp.Or(strings.Join(labels, " "), "none")},
		{"Server:", server},
		{"Policy:", policyInForce(s)},
		{"Tool calls:", calls},
		{"Ledger:", fmt.Sprintf("sent up to entry %d of %d", s.Sent, max(s.Head, s.Sent))},
	}
	for _, task := range slices.Sorted(maps.Keys(s.Problems)) {
		rows = append(rows, []string{"Problem:", task + ": " + s.Problems[task]})
	}
	return a.printTable([]string{"Gateway:", visible(cmp.Or(s.Name, "not known yet"))}, rows)
}

func policyInForce(s local.Status) string {
	if s.PolicyVersion == 0 {
		return "none published"
	}
	return fmt.Sprintf("version %d, rules: %d", s.PolicyVersion, s.Rules)
}
