package cli

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chela/chela/tools/chela-experiment/internal/matrix"
	"github.com/chela/chela/tools/chela-experiment/internal/rest"
)

func (a *app) serverCommand() *cobra.Command {
	var s rest.Server
	cmd := &cobra.Command{
		Use:   "server",
		Short: "Serve these commands as a REST API",
		Long: "Serve these commands as a REST API, which /openapi.json describes. On loopback it needs no token.\n" +
			"Any other address needs one, or --no-auth. Runs go on when the server stops.",
		Example: "  chela experiment server\n  " + rest.TokenVariable + "=$(openssl rand -hex 16) chela experiment server --bind 0.0.0.0",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if address := a.lab.Runner.Homeserver; address != "" {
				if err := matrix.CheckAddress(address); err != nil {
					return err
				}
			}
			s.Lab, s.Progress, s.Token = a.lab, a.stderr, strings.TrimSpace(cmp.Or(s.Token, os.Getenv(rest.TokenVariable)))
			listener, err := s.Listen()
			if err != nil {
				return err
			}
			url := "http://" + listener.Addr().String()
			err = show(a, func(map[string]string) { a.printf("Serving %s at %s\n", near(string(a.lab.Root)), url) })(map[string]string{"url": url}, nil)
			return cmp.Or(err, s.Serve(cmd.Context(), listener))
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&s.Port, "port", rest.DefaultPort, "listen on this port, or on any free one if 0")
	flags.StringVar(&s.Bind, "bind", "127.0.0.1", "listen on this IP `address`")
	flags.StringVar(&s.Token, "token", "", "the token that clients must give; other users can see it, so prefer "+rest.TokenVariable)
	flags.BoolVar(&s.NoAuth, "no-auth", false, "ask for no token beyond loopback, where a VPN guards the address")
	flags.StringSliceVar(&s.Hosts, "allow-host", nil, "without a token, also answer to this host `name`")
	flags.BoolVar(&s.UnsafeHost, "unsafe-host", false, "let clients ask for runs without confinement")
	a.addHomeserverFlag(cmd)
	return cmd
}
