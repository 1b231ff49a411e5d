package intercept

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"paddock/internal/gateway/scrub"
)

// window is the range of a body that a client asked for. A secret could be read
// a few bytes at a time through ranges that each hold too little of it to be
// noticed, so a wider range is fetched, cleaned, and cut down again.
type window struct {
	// first is negative for "the last bytes", and last for "to the end".
	first, last int64
}

// widenRange rewrites the Range header. One that cannot be widened is dropped,
// which any client must bear: it then gets the whole body.
func widenRange(header http.Header, clean *scrub.Set) *window {
	values := header["Range"]
	header.Del("Range")
	if len(values) != 1 || !clean.KeepsLength() {
		return nil
	}
	spec, isBytes := strings.CutPrefix(values[0], "bytes=")
	from, to, isRange := strings.Cut(spec, "-")
	first, hasFirst := offset(from)
	last, hasLast := offset(to)
	margin := int64(clean.Longest())
	var w window
	switch {
	case !isBytes || !isRange:
		return nil
	case hasFirst && hasLast && first <= last:
		w, spec = window{first, last}, fmt.Sprintf("%d-%d", max(first-margin, 0), last+margin)
	case hasFirst && to == "":
		w, spec = window{first, -1}, fmt.Sprintf("%d-", max(first-margin, 0))
	case from == "" && hasLast && last > 0:
		w, spec = window{-last, -1}, fmt.Sprintf("-%d", last+margin)
	default:
		return nil
	}
	header.Set("Range", "bytes="+spec)
	header.Set("Accept-Encoding", "identity")
	return &w
}

func offset(text string) (int64, bool) {
	n, err := strconv.ParseUint(text, 10, 62)
	return int64(n), err == nil
}

// narrow makes a 206 for the wide range into one for the window.
func (w window) narrow(response *http.Response, clean *scrub.Set) (func(io.Writer) error, error) {
	var gotFirst, gotLast int64
	var total string
	_, err := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%s", &gotFirst, &gotLast, &total)
	first, last := w.first, gotLast
	if first < 0 {
		first = max(gotLast+1+first, 0)
	}
	if w.last >= 0 {
		last = min(last, w.last)
	}
	if err != nil || gotFirst > first || !clean.KeepsLength() {
		return nil, &refusal{status: http.StatusBadGateway, reason: "the server sent a range that cannot be checked for secrets"}
	}
	if first > last {
		response.StatusCode = http.StatusRequestedRangeNotSatisfiable
		response.Header.Set("Content-Range", "bytes */"+total)
		response.Header.Set("Content-Length", "0")
		return func(io.Writer) error { return nil }, nil
	}
	response.Header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%s", first, last, total))
	response.Header.Set("Content-Length", strconv.FormatInt(last-first+1, 10))
	return func(out io.Writer) error {
		return clean.Copy(&cutWriter{w: out, skip: first - gotFirst, keep: last - first + 1}, response.Body)
	}, nil
}

// cutWriter passes on keep bytes after the first skip.
type cutWriter struct {
	w          io.Writer
	skip, keep int64
}

func (c *cutWriter) Write(p []byte) (int, error) {
	skipped := min(c.skip, int64(len(p)))
	kept := min(c.keep, int64(len(p))-skipped)
	c.skip, c.keep = c.skip-skipped, c.keep-kept
	_, err := c.w.Write(p[skipped : skipped+kept])
	return len(p), err
}
