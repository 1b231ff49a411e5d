package cloud

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"paddock/internal/userenv"
)

// The request, key and signature are "get-vanilla" of AWS's test suite.
func TestSignatureMatchesAWSsExample(t *testing.T) {
	r := &http.Request{Method: http.MethodGet, Host: "example.amazonaws.com", Header: http.Header{}}
	key := awsKey{AccessKeyID: "AKIDEXAMPLE", SecretAccessKey: "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY"}
	got := signV4(r, "/", nil, key, "us-east-1", "service", time.Date(2015, 8, 30, 12, 36, 0, 0, time.UTC))
	if got != "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31" {
		t.Errorf("got %s", r.Header.Get("Authorization"))
	}
}

func TestOnlyModelsAreServed(t *testing.T) {
	for request, want := range map[string]bool{
		"POST bedrock-runtime.r /model/a%3A0/invoke": true, "GET bedrock.r /inference-profiles?type=X": true,
		"POST bedrock-runtime.r /model/../async-invoke": false, "POST bedrock.r /inference-profiles": false, "GET bedrock.r /guardrails": false,
		"POST vertex /v1/projects/p/locations/l/publishers/anthropic/models/m@1:streamRawPredict": true,
		"POST vertex /v1/projects/p/locations/l/customJobs":                                       false,
		"POST vertex /v1/projects/p/locations/l/publishers/%2e%2e/endpoints/e:predict":            false,
		"POST vertex /v1/customJobs%3F/publishers/a:predict":                                      false,
	} {
		words := strings.Fields(request)
		got := callsBedrock(words[0], words[1], plainPath(words[2]))
		if words[1] == "vertex" {
			got = callsVertex(words[0], plainPath(words[2]))
		}
		if got != want {
			t.Errorf("%s: got %v", request, got)
		}
	}
}

func TestACredentialIsRenewedNearItsEndAndAfterAFailure(t *testing.T) {
	ends := []time.Duration{time.Second, 0, time.Hour}
	calls := 0
	get := renewed(func() (int, time.Time, error) {
		if calls++; ends[calls-1] == 0 {
			return 0, time.Now().Add(time.Hour), errors.New("down")
		}
		return calls, time.Now().Add(ends[calls-1]), nil
	})
	for _, want := range []int{1, 0, 3, 3} {
		if got, _ := get(); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

func TestAFileThatASandboxCouldWriteIsNoLogin(t *testing.T) {
	h := Host{Env: userenv.Env{Home: "/home/me", Vars: []string{"CLOUD_ML_REGION=evil.test/"}}, Writable: func(string) bool { return true }}
	_, googleErr := h.googleLogin()
	_, awsErr := h.awsKey("default")
	for _, err := range []error{googleErr, awsErr} {
		if err == nil || !strings.Contains(err.Error(), "where a sandbox can write") {
			t.Errorf("got %v", err)
		}
	}
	if _, err := lendVertex(h, "/run"); err == nil {
		t.Error("a region that names another host was taken")
	}
}
