package intercept

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"paddock/internal/journal"
)

// maxOverrides bounds the judging of one request, which multiplies methods by paths.
const maxOverrides = 8

const overridden = "an override in it is not allowed: "

// applyRules admits a request only if it passes as each thing that a server
// might take it for.
func (x *exchange) applyRules() error {
	methods, targets := []string{x.in.Method}, []string{x.rawTarget}
	for name, values := range x.in.Header {
		// CGI and its heirs read an underscore as a hyphen.
		switch strings.ToLower(strings.ReplaceAll(name, "_", "-")) {
		case "x-http-method-override", "x-http-method", "x-method-override":
			methods = append(methods, strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool {
				return r == ',' || r == ' ' || r == '\t'
			})...)
		case "x-original-url", "x-rewrite-url":
			for _, value := range values {
				if u, err := url.Parse(value); err == nil && u.Scheme != "" {
					value = u.RequestURI()
				}
				targets = append(targets, value)
			}
		}
	}
	if len(methods)+len(targets) > maxOverrides {
		return &refusal{status: http.StatusForbidden, reason: "it has too many override headers for network.rules to judge"}
	}
	p := x.Policy()
	judge := func(method string) *refusal {
		for _, target := range targets {
			decision := p.DecideRequest(x.target.Host, x.target.Port, method, target)
			if decision.Allow {
				continue
			}
			reason := decision.Reason()
			if method != x.in.Method || target != x.rawTarget {
				reason = overridden + reason
			}
			return &refusal{status: http.StatusForbidden, reason: reason, remedy: decision.Remedy}
		}
		return nil
	}
	for _, method := range methods {
		if refused := judge(method); refused != nil {
			return refused
		}
	}
	if p.Network.BodyIsWrite.Value && x.in.ContentLength != 0 && (x.in.Method == http.MethodGet || x.in.Method == http.MethodHead) {
		if refused := judge(http.MethodPost); refused != nil {
			refused.reason = "it has a body, so network.bodyIsWrite takes it for a POST: " + strings.TrimPrefix(refused.reason, overridden)
			return refused
		}
	}
	if kinds := kindsOf(x.in.Header); x.in.ContentLength != 0 && len(kinds) > 0 &&
		slices.ContainsFunc(formMethods, func(method string) bool { return judge(method) != nil }) {
		if err := x.guardForm(kinds, judge); err != nil {
			return err
		}
	}
	x.recordRequest(journal.Allow, p.DecideRequest(x.target.Host, x.target.Port, x.in.Method, x.rawTarget).Reason())
	return nil
}
