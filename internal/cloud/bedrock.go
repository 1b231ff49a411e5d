package cloud

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"paddock/internal/fault"
)

// maxSigned bounds a request's body, which must be held in order to be hashed.
const maxSigned = 32 << 20

// awsKey has the fields that a credential_process prints.
type awsKey struct {
	AccessKeyID, SecretAccessKey, SessionToken string
	Expiration                                 time.Time
}

func lendBedrock(h Host, dir string) (*Loan, error) {
	profile := cmp.Or(h.Env.Get("AWS_PROFILE"), "default")
	config, _ := h.awsSection("AWS_CONFIG_FILE", "config", profile) // named when a key is sought
	region := cmp.Or(h.Env.Get("AWS_REGION"), h.Env.Get("AWS_DEFAULT_REGION"), config["region"], "us-east-1")
	if err := checkRegion(region); err != nil {
		return nil, err
	}
	key := renewed(func() (awsKey, time.Time, error) {
		found, err := h.awsKey(profile)
		return found, found.Expiration, err
	})
	loan := &Loan{
		Hosts:   []string{"bedrock-runtime." + region + ".amazonaws.com:443", "bedrock." + region + ".amazonaws.com:443"},
		StandIn: "PADDOCK" + rand.Text()[:13], File: dir + "/aws-credentials",
		Env:   h.passed("CLAUDE_CODE_USE_BEDROCK"),
		Check: func() error { _, err := key(); return err },
	}
	filler := rand.Text()
	loan.Data = fmt.Appendf(nil, "[%s]\naws_access_key_id = %s\naws_secret_access_key = %s\n", profile, loan.StandIn, filler)
	loan.Env["AWS_ACCESS_KEY_ID"], loan.Env["AWS_SECRET_ACCESS_KEY"], loan.Env["AWS_REGION"] = loan.StandIn, filler, region
	loan.Env["AWS_SHARED_CREDENTIALS_FILE"], loan.Env["AWS_EC2_METADATA_DISABLED"] = loan.File, "true"
	loan.Sign = func(out *http.Request, target string) (Signed, error) {
		if !strings.Contains(out.Header.Get("Authorization"), loan.StandIn) {
			return Signed{}, nil
		}
		if !callsBedrock(out.Method, out.URL.Hostname(), plainPath(target)) {
			return Signed{}, errors.New("your AWS login is lent only for calling and listing models")
		}
		real, err := key()
		if err != nil {
			return Signed{}, err
		}
		body, err := holdBody(out, maxSigned)
		if err != nil {
			return Signed{}, err
		}
		out.Host = out.URL.Hostname()
		sent := []string{real.AccessKeyID, signV4(out, target, body, real, region, "bedrock", time.Now())}
		if real.SessionToken != "" {
			sent = append(sent, real.SessionToken)
		}
		return Signed{Sent: sent}, nil
	}
	return loan, nil
}

func callsBedrock(method, host, path string) bool {
	if strings.HasPrefix(host, "bedrock-runtime.") {
		return method == http.MethodPost && strings.HasPrefix(path, "/model/")
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return method == http.MethodGet && (first == "inference-profiles" || first == "foundation-models")
}

// holdBody reads a request's body and puts it back.
func holdBody(out *http.Request, limit int) ([]byte, error) {
	if out.Body == nil {
		return nil, nil
	}
	body, err := io.ReadAll(io.LimitReader(out.Body, int64(limit)+1))
	if len(body) > limit {
		return nil, fmt.Errorf("its body is longer than %d MiB", limit>>20)
	}
	out.Body, out.ContentLength, out.Trailer = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	return body, err
}

// awsKey looks where AWS's own tools do, but never at a metadata service. Single
// sign-on, roles and credential processes are left to the aws command.
func (h Host) awsKey(profile string) (awsKey, error) {
	key := awsKey{AccessKeyID: h.Env.Get("AWS_ACCESS_KEY_ID"), SecretAccessKey: h.Env.Get("AWS_SECRET_ACCESS_KEY"), SessionToken: h.Env.Get("AWS_SESSION_TOKEN")}
	if key.AccessKeyID != "" && key.SecretAccessKey != "" {
		return key, nil
	}
	config, err := h.awsSection("AWS_CONFIG_FILE", "config", profile)
	saved, savedErr := h.awsSection("AWS_SHARED_CREDENTIALS_FILE", "credentials", profile)
	if err = cmp.Or(err, savedErr); err != nil {
		return key, fault.Wrap(err, "cannot read your AWS settings", "")
	}
	for _, section := range []map[string]string{saved, config} {
		key = awsKey{AccessKeyID: section["aws_access_key_id"], SecretAccessKey: section["aws_secret_access_key"], SessionToken: section["aws_session_token"]}
		if key.AccessKeyID != "" && key.SecretAccessKey != "" && config["role_arn"] == "" {
			return key, nil
		}
	}
	const signIn = "sign in outside the sandbox, as with `aws sso login` or `aws configure`"
	if len(config)+len(saved) == 0 {
		return key, fault.New("there is no AWS login for the profile "+profile, signIn)
	}
	printed, err := h.output("aws", "configure", "export-credentials", "--format", "process", "--profile", profile)
	if key = (awsKey{}); err == nil && (json.Unmarshal(printed, &key) != nil || key.AccessKeyID == "" || key.SecretAccessKey == "") {
		err = errors.New("it printed no credentials")
	}
	if err != nil {
		return key, fault.Wrap(err, "`aws configure export-credentials` failed for the profile "+profile, signIn)
	}
	return key, nil
}

// awsSection returns a profile's keys in one of the files of ~/.aws.
func (h Host) awsSection(variable, name, profile string) (map[string]string, error) {
	text, err := h.read(cmp.Or(h.Env.Get(variable), filepath.Join(h.Env.Home, ".aws", name)))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	keys, inside := map[string]string{}, false
	for line := range strings.Lines(string(text)) {
		if section, ok := strings.CutPrefix(strings.TrimSpace(line), "["); ok {
			section, _, _ = strings.Cut(section, "]")
			inside = strings.TrimSpace(strings.TrimPrefix(section, "profile ")) == profile
		} else if key, value, ok := strings.Cut(line, "="); ok && inside {
			keys[strings.ToLower(strings.TrimSpace(key))] = strings.TrimSpace(value)
		}
	}
	return keys, err
}
