package landlock

import (
	"encoding/json"
	"io"

	"paddock/internal/wire"
)

// rehearse spends the wait for the plan on the first use of the types that it sends
// later, which is slow.
func rehearse() {
	_ = json.NewEncoder(io.Discard).Encode([]any{reply{}, wire.Report{}})
}
