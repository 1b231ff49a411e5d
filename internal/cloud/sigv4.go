package cloud

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// signV4 replaces a request's AWS Signature Version 4, and returns the signature.
func signV4(r *http.Request, rawTarget string, body []byte, key awsKey, region, service string, now time.Time) string {
	stamp := now.UTC().Format("20060102T150405Z")
	r.Header.Set("X-Amz-Date", stamp)
	r.Header.Del("X-Amz-Content-Sha256")
	r.Header.Del("X-Amz-Security-Token")
	if key.SessionToken != "" {
		r.Header.Set("X-Amz-Security-Token", key.SessionToken)
	}
	headers := map[string]string{"host": r.Host}
	for name, values := range r.Header {
		if name = strings.ToLower(name); name == "content-type" || strings.HasPrefix(name, "x-amz") {
			headers[name] = strings.Join(strings.Fields(strings.Join(values, ",")), " ")
		}
	}
	names := slices.Sorted(maps.Keys(headers))
	var lines strings.Builder
	for _, name := range names {
		lines.WriteString(name + ":" + headers[name] + "\n")
	}
	rawPath, rawQuery, _ := strings.Cut(rawTarget, "?")
	signed := strings.Join(names, ";")
	// Every service but S3 encodes the path a second time.
	path := strings.ReplaceAll(escape(rawPath), "%2F", "/")
	canonical := strings.Join([]string{r.Method, path, canonicalQuery(rawQuery), lines.String(), signed, digest(body)}, "\n")

	scope := []string{stamp[:8], region, service, "aws4_request"}
	toSign := strings.Join([]string{"AWS4-HMAC-SHA256", stamp, strings.Join(scope, "/"), digest([]byte(canonical))}, "\n")
	sum := []byte("AWS4" + key.SecretAccessKey)
	for _, part := range slices.Concat(scope, []string{toSign}) {
		mac := hmac.New(sha256.New, sum)
		mac.Write([]byte(part))
		sum = mac.Sum(nil)
	}
	signature := hex.EncodeToString(sum)
	r.Header.Set("Authorization", fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s",
		key.AccessKeyID, strings.Join(scope, "/"), signed, signature))
	return signature
}

func canonicalQuery(raw string) string {
	query, _ := url.ParseQuery(raw) // a part that is left out makes the signature wrong, which is safe
	var pairs [][2]string
	for name, values := range query {
		for _, value := range values {
			pairs = append(pairs, [2]string{escape(name), escape(value)})
		}
	}
	slices.SortFunc(pairs, func(a, b [2]string) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1])) })
	parts := make([]string, len(pairs))
	for i, pair := range pairs {
		parts[i] = pair[0] + "=" + pair[1]
	}
	return strings.Join(parts, "&")
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
