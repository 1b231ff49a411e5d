package cli

import "paddock/internal/account"

func init() { roles[account.HelperName] = account.Serve }
