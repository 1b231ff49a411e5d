package cli

import (
	"github.com/spf13/cobra"

	"paddock/internal/sandbox"
)

func bindPolicyFlags(*cobra.Command, *sandbox.PolicyOptions) {}
