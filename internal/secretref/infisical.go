package secretref

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"paddock/internal/fault"
)

const infisicalCloud = "https://app.infisical.com"

func (r *Resolver) fromInfisical(ctx context.Context, reference string) (string, error) {
	place, name, _ := strings.Cut(reference, "#")
	project, rest, _ := strings.Cut(place, "/")
	environment, folder, _ := strings.Cut(rest, "/")
	escaped, ok := escapePath(name)
	if project == "" || environment == "" || !ok || strings.Contains(name, "/") {
		return "", fault.New(fmt.Sprintf("%q is not a place in Infisical", reference), "write infisical:PROJECT/ENV/PATH#NAME")
	}
	if r.infisical == nil {
		if err := r.openInfisical(ctx); err != nil {
			return "", err
		}
	}
	var answer struct {
		Secret struct {
			Value  string `json:"secretValue"`
			Hidden bool   `json:"secretValueHidden"`
		} `json:"secret"`
	}
	get := func(route, projectKey string) error {
		query := url.Values{projectKey: {project}, "environment": {environment}, "secretPath": {"/" + strings.Trim(folder, "/")}}
		return r.infisical.call(ctx, http.MethodGet, route+escaped+"?"+query.Encode(), nil, &answer)
	}
	err := get("/api/v4/secrets/", "projectId")
	// An older server of the user's own has only the earlier route.
	if statusOf(err) == http.StatusNotFound && get("/api/v3/secrets/raw/", "workspaceId") == nil {
		err = nil
	}
	const checkRole = "check that the identity's login has not expired, and that its role can read this secret's value"
	switch status := statusOf(err); {
	case status == http.StatusNotFound:
		return "", fault.New(fmt.Sprintf("Infisical has no secret %s in %s", name, place), "check the project's ID, the environment's slug and the path")
	case status != 0:
		return "", fault.Wrap(err, "Infisical did not give "+name, checkRole)
	case err != nil:
		return "", err
	case answer.Secret.Hidden || answer.Secret.Value == "<hidden-by-infisical>":
		return "", fault.New(fmt.Sprintf("Infisical hides the value of %s from this identity", name), checkRole)
	}
	return answer.Secret.Value, nil
}

// openInfisical logs in once, and never tries again: three failures lock the login.
func (r *Resolver) openInfisical(ctx context.Context) error {
	const remedy = "set INFISICAL_UNIVERSAL_AUTH_CLIENT_ID and INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET to a machine identity's"
	env := r.Env
	id, clientSecret := env.Get("INFISICAL_UNIVERSAL_AUTH_CLIENT_ID"), env.Get("INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET")
	token := env.Get("INFISICAL_TOKEN")
	if (id == "" || clientSecret == "") && token == "" {
		return fault.New("there are no credentials for Infisical", remedy)
	}
	address := firstSet(env, "INFISICAL_DOMAIN", "INFISICAL_API_URL")
	if address == "" {
		address = infisicalCloud
	}
	address = strings.TrimSuffix(strings.TrimRight(address, "/"), "/api")
	server, err := newAPI(env, "Infisical", "INFISICAL_DOMAIN", address, &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: r.Roots()})
	if err != nil {
		return err
	}
	// Nothing in its API redirects, and the login's body must go nowhere else.
	server.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	r.unlockedWith(server, token)
	if id != "" && clientSecret != "" {
		r.unlockedWith(server, id)
		r.unlockedWith(server, clientSecret)
		var answer struct {
			Token string `json:"accessToken"`
		}
		err := server.call(ctx, http.MethodPost, "/api/v1/auth/universal-auth/login",
			map[string]string{"clientId": id, "clientSecret": clientSecret}, &answer)
		if statusOf(err) != 0 {
			return fault.Wrap(err, "Infisical refused the login", remedy)
		} else if err != nil {
			return err
		}
		token = answer.Token
		r.unlockedWith(server, token)
	}
	server.header.Set("Authorization", "Bearer "+token)
	r.infisical = server
	return nil
}
