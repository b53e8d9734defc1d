package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/internal/atomicfile"
)

func init() {
	register(newLoginCommand)
	register(newConsoleCommand)
}

// login is how the commands reach a server.
type login struct {
	URL   string `json:"url"`
	Token string `json:"token"`
	// Local marks one that serve wrote, and whose URL it keeps current.
	Local bool `json:"local,omitempty"`
}

// fleetFile returns the path of a file in the state folder, where no agent's file tools reach.
func fleetFile(name string) (string, error) {
	state := cmp.Or(os.Getenv("CHELA_STATE_DIR"), "~/.chela")
	if state == "~" || strings.HasPrefix(state, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot find the state folder: %w; set CHELA_STATE_DIR", err)
		}
		state = filepath.Join(home, state[1:])
	}
	return filepath.Abs(filepath.Join(state, "fleet", name))
}

// readLogin returns the zero login if none is saved.
func readLogin() (l login, path string, err error) {
	if path, err = fleetFile("login.json"); err != nil {
		return l, "", err
	}
	text, err := readText(nil, path, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return l, path, nil
	} else if err == nil && json.Unmarshal([]byte(text), &l) != nil {
		err = fmt.Errorf("%s is damaged; run `chela fleet login URL` again", path)
	}
	return l, path, err
}

func (l login) save(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Replace(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(l) })
}

// connect returns a client of the server that the environment or the saved login names.
func connect() (*api.Client, error) {
	url, token := os.Getenv("CHELA_FLEET_URL"), os.Getenv("CHELA_FLEET_TOKEN")
	if url == "" || token == "" {
		saved, _, err := readLogin()
		if err != nil {
			return nil, err
		}
		url, token = cmp.Or(url, saved.URL), cmp.Or(token, saved.Token)
	}
	if url == "" || token == "" {
		return nil, errors.New("no fleet's server is known here; run `chela fleet login URL`, or start one with `chela fleet serve`")
	}
	return api.NewClient(url, token)
}

// ask makes one call to the server.
func ask[Request, Answer any](ctx context.Context, route api.Route[Request, Answer], request Request) (answer Answer, _ error) {
	client, err := connect()
	if err != nil {
		return answer, err
	}
	defer client.Close()
	return route.Call(ctx, client, request)
}

// show makes one call and prints its answer, as JSON or for a person.
func show[Request, Answer any](a *app, cmd *cobra.Command, route api.Route[Request, Answer], request Request, forPerson func(Answer) error) error {
	answer, err := ask(cmd.Context(), route, request)
	if err != nil {
		return err
	} else if a.json {
		return a.printJSON(answer)
	}
	return forPerson(answer)
}

func newLoginCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "login URL [TOKEN]",
		Short: "Save the server and the token that the admin commands use",
		Long: "Saves the server and the token that the admin commands use. Without TOKEN it reads one from standard input.\n" +
			"CHELA_FLEET_URL and CHELA_FLEET_TOKEN take the place of what is saved.",
		Example: "  chela fleet login https://fleet.example.com:8443 < token.txt",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				fmt.Fprint(a.stderr, "Token: ")
				line, _ := bufio.NewReader(io.LimitReader(a.stdin, 1<<10)).ReadString('\n') // What is no token is refused next.
				args = append(args, line)
			}
			client, err := api.NewClient(args[0], args[1])
			if err != nil {
				return err
			}
			defer client.Close()
			overview, err := api.GetOverview.Call(cmd.Context(), client, api.None{})
			if err != nil {
				return err
			}
			path, err := fleetFile("login.json")
			if err == nil {
				err = login{URL: client.URL, Token: strings.Trim(args[1], "\ufeff \t\r\n")}.save(path)
			}
			if err != nil {
				return err
			} else if a.json {
				return a.printJSON(overview.You)
			}
			return a.say("Signed in to %s as %s (%s).", client.URL, overview.You.Name, overview.You.Role)
		},
	}
}

func newConsoleCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "console",
		Short: "Print a link that signs a browser in to the web console",
		Long:  "Prints a link that signs a browser in to the web console, with your token's name and role, for up to 12 hours.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := connect()
			if err != nil {
				return err
			}
			defer client.Close()
			session, err := api.CreateSession.Call(cmd.Context(), client, api.None{})
			if err != nil {
				return err
			}
			link := client.URL + "/#token=" + session.Secret
			if a.json {
				return a.printJSON(map[string]any{"url": link, "expiresAt": session.ExpiresAt})
			}
			return a.say("%s", link)
		},
	}
}
