package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/chela/chela/tools/chela-experiment/internal/lab"
	"github.com/chela/chela/tools/chela-experiment/internal/matrix"
)

func (a *app) matrixCommand() *cobra.Command {
	var port int
	start := &cobra.Command{
		Use:   "start",
		Short: "Start the homeserver on loopback, and install it if need be",
		Long:  "Start Dendrite on loopback, where it runs until it is stopped. The first start builds it with Go, which takes a few minutes.",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			var chosen *int
			if cmd.Flags().Changed("port") {
				chosen = &port
			}
			return show(a, a.printMatrix)(a.lab.Runner.Managed.Start(cmd.Context(), chosen, a.stderr))
		},
	}
	start.Flags().IntVar(&port, "port", matrix.DefaultPort, "listen on this port, or on any free one if 0")
	cmd := &cobra.Command{
		Use:     "matrix start|stop|status",
		Short:   "Manage the homeserver",
		Example: "  chela experiment matrix start --port 8448",
		Args:    takes(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(start, &cobra.Command{
		Use:   "stop",
		Short: "Stop the homeserver, and the runs here that use it",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return show(a, func(s lab.MatrixStopped) {
				if len(s.Experiments) > 0 {
					a.printf("Stopped %s.\n", strings.Join(s.Experiments, ", "))
				}
				a.printf("The homeserver is stopped.\n")
			})(a.lab.StopMatrix(cmd.Context()))
		},
	}, &cobra.Command{
		Use:   "status",
		Short: "Show whether the homeserver runs, and exit with status 1 if it does not answer",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s := a.lab.Runner.Managed.Status(cmd.Context())
			if err := show(a, a.printMatrix)(s, nil); err != nil || s.Running && s.Error == "" {
				return err
			}
			return errSaid
		},
	})
	return cmd
}

func (a *app) printMatrix(s matrix.Status) {
	switch {
	case !s.Running:
		a.printf("The homeserver is not running. Start it with `chela experiment matrix start`.\n")
	case s.Error != "":
		a.printf("The homeserver, process %d, does not answer: %s\nIts log is in %s.\n", s.PID, s.Error, s.Dir)
	default:
		a.printf("The homeserver is running at %s (process %d).\n", s.URL, s.PID)
	}
}
