package intercept

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"paddock/internal/gateway/scrub"
	"paddock/internal/journal"
)

// swap puts real values in the outgoing headers. Where one may not go, the
// stand-in goes instead, and the server turns it down as it would any wrong key.
func (x *exchange) swap() {
	// verdicts has the secrets whose stand-ins were found, and whether each may go.
	verdicts := map[*Secret]bool{}
	replace := func(text string) string {
		for i := range x.Secrets {
			secret := &x.Secrets[i]
			if !strings.Contains(text, secret.StandIn) {
				continue
			}
			if _, judged := verdicts[secret]; !judged {
				verdicts[secret] = x.maySend(secret)
			}
			if verdicts[secret] {
				text = strings.ReplaceAll(text, secret.StandIn, secret.value())
			}
		}
		return text
	}
	var encoded []scrub.Pair
	for name, values := range x.out.Header {
		for i, value := range values {
			values[i] = replace(value)
			token, plain, ok := basicCredentials(value)
			if !ok || name != "Authorization" {
				continue
			}
			if swapped := replace(plain); swapped != plain && len(encoded) == 0 {
				real := base64.StdEncoding.EncodeToString([]byte(swapped))
				values[i] = "Basic " + real
				encoded = append(encoded, scrub.Pair{Real: real, StandIn: token})
			}
		}
	}
	if x.clean != nil {
		x.clean = x.clean.With(encoded...)
	}
}

func basicCredentials(value string) (token, plain string, ok bool) {
	scheme, token, _ := strings.Cut(value, " ")
	if !strings.EqualFold(scheme, "Basic") {
		return "", "", false
	}
	token = strings.TrimSpace(token)
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(token, "="))
	return token, string(decoded), err == nil
}

// maySend decides whether this request may carry the secret, and logs that.
func (x *exchange) maySend(secret *Secret) bool {
	event := journal.Event{
		Kind: journal.KindSecret, Decision: journal.Deny, Target: secret.Name, Detail: x.summary() + " on " + x.address(),
	}
	switch {
	case !secret.pinned(x.target.Host, x.target.Port):
		event.Rule = "it is not pinned to that host"
	case !x.secure:
		event.Rule = "a secret is never sent in clear text; " + cmp.Or(secret.Instead, "use https")
	case secret.expired(time.Now()):
		event.Rule = `the time that its "for" gave it is over`
	case strings.EqualFold(x.in.Method, "TRACE") || strings.EqualFold(x.in.Method, "TRACK"):
		event.Rule = "TRACE only asks for an echo"
	default:
		event.Decision, event.Rule = journal.Allow, secret.Rule
	}
	x.Record(event)
	if event.Decision == journal.Deny {
		x.Notify(fmt.Sprintf("%s got the stand-in for %s, not the secret: %s", x.address(), secret.Name, event.Rule))
		return false
	}
	if !secret.Until.IsZero() && (x.until.IsZero() || secret.Until.Before(x.until)) {
		x.until = secret.Until
	}
	return true
}
