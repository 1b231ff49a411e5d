package intercept

import (
	"net/http"

	"paddock/internal/fault"
	"paddock/internal/gateway/scrub"
	"paddock/internal/journal"
	"paddock/internal/standin"
)

// Signer authenticates an outgoing request, if that carries its stand-in. An
// error refuses the request.
type Signer func(out *http.Request, rawTarget string) (Signed, error)

// Signed is what a Signer did.
type Signed struct {
	// Sent are the credentials that it wrote into the request.
	Sent []string
	// Answer, unless nil, is JSON that the client gets in place of the server's.
	Answer []byte
}

// sign gives the request to the host's signers, and reports whether one answered it.
func (x *exchange) sign() (answered bool, err error) {
	for i := range x.Secrets {
		secret := &x.Secrets[i]
		if secret.Sign == nil || !x.secure || !secret.pinned(x.target.Host, x.target.Port) {
			continue
		}
		dropOverrides(x.out.Header)
		signed, err := secret.Sign(x.out, x.rawTarget)
		if err != nil {
			return false, &refusal{status: http.StatusForbidden, reason: err.Error(), remedy: fault.Remedy(err), json: true}
		}
		if signed.Answer != nil {
			x.w.Header().Set("Content-Type", "application/json")
			_, _ = x.w.Write(signed.Answer)
			return true, nil
		}
		for _, value := range signed.Sent {
			x.clean = x.clean.With(scrub.Forms(scrub.Pair{Real: value, StandIn: standin.New(value)})...)
		}
		if len(signed.Sent) > 0 {
			x.Record(journal.Event{
				Kind: journal.KindSecret, Decision: journal.Allow, Target: secret.Name, Rule: secret.Rule, Detail: x.summary() + " on " + x.address(),
			})
		}
	}
	return false, nil
}

// send signs, swaps and forwards the request.
func (x *exchange) send() error {
	if answered, err := x.sign(); answered || err != nil {
		return err
	}
	x.swap()
	return x.forward()
}
