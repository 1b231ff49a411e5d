package sandbox

import (
	"crypto/x509"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"paddock/internal/claudebox"
	"paddock/internal/cloud"
	"paddock/internal/gateway/intercept"
	"paddock/internal/keyfile"
	"paddock/internal/plan"
	"paddock/internal/policy"
	"paddock/internal/secretref"
	"paddock/internal/standin"
	"paddock/internal/userenv"
)

// CloudEnv is the user's environment under the variables in Claude Code's
// settings, where its guides to Bedrock and Vertex put them.
func CloudEnv(env userenv.Env) userenv.Env {
	settings, _ := keyfile.Load(claudebox.SettingsPath(env)) // a broken file is named when Claude starts
	env.Vars = slices.Clone(env.Vars)
	for _, key := range settings.Find("env.{AWS_REGION,AWS_PROFILE,CLOUD_ML_REGION,VERTEX_REGION_*,CLAUDE_CODE_USE_*}") {
		env.Vars = slices.DeleteFunc(env.Vars, func(variable string) bool { return strings.HasPrefix(variable, key[1]+"=") })
		env.Vars = append(env.Vars, key[1]+"="+settings.Text(key...))
	}
	return env
}

// prepareClouds lends the clouds in "logins". No credential is read until a request needs it.
func (s *Sandbox) prepareClouds(roots func() *x509.CertPool) {
	agent, user := s.layers.profile, s.Env
	if s.Bare || agent == nil && len(s.Policy().Logins) == 0 {
		return
	}
	if agent != nil && agent.Name == "claude" {
		user = CloudEnv(user)
	}
	for _, service := range cloud.Services() {
		login := s.Policy().Login(service.Name, "")
		if !login.IsSet() {
			if variable := service.ChosenBy(user); variable != "" && agent != nil {
				s.notef("%s is set, but the sandbox has no login there; to lend it yours: paddock connect %s", variable, service.Name)
			}
			continue
		}
		resolver := &secretref.Resolver{Env: user, Writable: s.mayWrite}
		s.lendCloud(service, login.Origin, cloud.Host{
			Env: user, Roots: roots, Writable: s.mayWrite,
			Command: resolver.Command,
		})
	}
}

func (s *Sandbox) lendCloud(service cloud.Service, origin policy.Origin, host cloud.Host) {
	loan, err := service.Lend(host, plan.RunDir)
	var hosts []policy.HostRule
	if err == nil {
		hosts, err = parseHosts(loan.Hosts, origin)
	}
	if err != nil {
		s.warnf("%s is left out: %v", service.Name, err)
		return
	}
	s.secrets.all = append(s.secrets.all, intercept.Secret{
		Name: service.Name, Value: standin.New(loan.StandIn), StandIn: loan.StandIn, Hosts: hosts, Rule: fmt.Sprintf("logins (%s)", origin),
		Sign: func(request *http.Request, target string) (intercept.Signed, error) {
			result, err := loan.Sign(request, target)
			return intercept.Signed(result), err
		},
	})
	s.current.Store(s.Policy().With(policy.Grants{Hosts: hosts}))
	maps.Copy(s.extras.Env, loan.Env)
	s.extras.Steps = append(s.extras.Steps, plan.Step{Op: plan.File, Target: loan.File, Data: loan.Data, ReadOnly: true, Why: "a stand-in for your cloud login"})
}

// cloudAt names the service that a host belongs to, if any.
func cloudAt(unsafeHost string) string {
	switch {
	case strings.HasPrefix(unsafeHost, "bedrock") && strings.HasSuffix(unsafeHost, ".amazonaws.com"):
		return "bedrock"
	case strings.HasSuffix(unsafeHost, "aiplatform.googleapis.com"):
		return "vertex"
	}
	return ""
}
