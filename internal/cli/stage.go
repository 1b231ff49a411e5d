package cli

import (
	"github.com/spf13/cobra"

	"paddock/internal/sandbox"
)

func bindStageFlags(cmd *cobra.Command, options *sandbox.StageOptions) {
	cmd.Flags().BoolVar(&options.Stage, "stage", false, "hold changes to the project back until they are applied")
}
