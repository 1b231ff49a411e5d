package server

import (
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strconv"
	"strings"

	"paddock/internal/server/files"
	"paddock/internal/server/store"
)

const (
	maxParts    = 10_000
	maxMetadata = 4 << 10
)

// signedBy returns the sandbox whose token signed a URL, which may name none.
func (s *Server) signedBy(r *http.Request, id string) (string, error) {
	query, operation := r.URL.Query(), "write"
	if r.Method == http.MethodGet {
		operation = "read"
	}
	expiry, suffix := query.Get("signature_expiration"), ""
	if expiry != "" {
		suffix = ":" + expiry
	}
	prefix := query.Get("path") + ":" + operation + ":" + query.Get("username") + ":"
	// It is hashed once for each sandbox, for a caller who has shown nothing yet.
	if len(prefix)+len(suffix) > 2*maxPath {
		return "", refuse(invalid, "the URL is too long")
	}
	given := []byte(strings.ReplaceAll(query.Get("signature"), " ", "+"))
	for _, record := range s.records(func(record *store.Sandbox) bool { return id == "" || id == record.ID }) {
		sum := sha256.Sum256([]byte(prefix + record.AccessToken + suffix))
		if subtle.ConstantTimeCompare(given, []byte("v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))) != 1 {
			continue
		}
		if until, err := strconv.ParseInt(expiry, 10, 64); expiry != "" && (err != nil || until < s.Clock.Now().Unix()) {
			return "", refuse(unauthenticated, "signature is already expired")
		}
		return record.ID, nil
	}
	return "", refuse(unauthenticated, "invalid signature")
}

func (v *visit) transfer() error {
	query := v.r.URL.Query()
	if err := checkUser(query.Get("username")); err != nil {
		return err
	}
	switch v.r.Method {
	case http.MethodGet:
		return v.download(query.Get("path"))
	case http.MethodPost:
		// The rest of a refused upload is not worth reading.
		v.w.Header().Set("Connection", "close")
		written, err := v.upload(query.Get("path"))
		if err == nil {
			v.w.Header().Del("Connection")
			respond(v.w, http.StatusOK, written)
		}
		return err
	}
	return refuse(unsupported, "%s /files is not supported by paddockd", clip(v.r.Method))
}

func (v *visit) download(unsafePath string) error {
	path, err := inside(unsafePath)
	if err != nil {
		return err
	}
	h, err := v.startHelper(files.Request{Op: "read", Path: path})
	if err != nil {
		return err
	}
	defer h.finish()
	reply, err := h.reply()
	if err != nil {
		return err
	}
	// A browser must not run a sandbox's file as one of the server's pages.
	v.w.Header().Set("Content-Type", "application/octet-stream")
	v.w.Header().Set("X-Content-Type-Options", "nosniff")
	// With a length, a client can tell a file that was cut short.
	if size, _ := strconv.ParseInt(string(reply), 10, 64); size > 0 && !strings.HasPrefix(path, "/sys/") {
		v.w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	}
	_, _ = io.Copy(v.w, h.out)
	return nil
}

func (v *visit) upload(unsafePath string) ([]json.RawMessage, error) {
	var body io.Reader = patientBody{v.w, v.r}
	switch encoding := v.r.Header.Get("Content-Encoding"); encoding {
	case "", "identity":
	case "gzip":
		var err error
		if body, err = gzip.NewReader(body); err != nil {
			return nil, refuse(invalid, "the body is not gzip: %v", err)
		}
	default:
		return nil, refuse(invalid, "the encoding %q is not supported by paddockd", clip(encoding))
	}
	kind, parameters, _ := mime.ParseMediaType(v.r.Header.Get("Content-Type"))
	if kind != "multipart/form-data" {
		written, err := v.put(unsafePath, body)
		return []json.RawMessage{written}, err
	}
	all := []json.RawMessage{}
	for parts, size := multipart.NewReader(body, parameters["boundary"]), 0; len(all) <= maxParts && size < maxReply; {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a form that was cut short
			return all, nil
		} else if err != nil {
			return nil, refuse(invalid, "the form is malformed: %s", clip(err.Error()))
		}
		// Part.FileName would drop the folders.
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if disposition["name"] != "file" {
			return nil, refuse(invalid, `a part must be named "file"`)
		}
		written, err := v.put(cmp.Or(unsafePath, disposition["filename"]), part)
		if err != nil {
			return nil, err
		}
		all, size = append(all, written), size+len(written)
	}
	return nil, refuse(tooLarge, "one upload may have %d files", maxParts)
}

// put streams one file in.
func (v *visit) put(unsafePath string, content io.Reader) (json.RawMessage, error) {
	request := files.Request{Op: "write", Metadata: map[string]string{}}
	for name, values := range v.r.Header {
		if key, ok := strings.CutPrefix(name, "X-Metadata-"); ok {
			request.Metadata[strings.ToLower(key)] = values[0]
		}
	}
	var err error
	if request.Path, err = inside(unsafePath); err != nil {
		return nil, err
	}
	limit := v.templates[v.record.Template].Disk
	full := refuse(noSpace, "there is not enough disk space: the sandbox may keep %d MiB", limit>>20)
	room := limit - v.run.Usage().Disk
	switch {
	case unsafePath == "":
		return nil, refuse(invalid, "the path is missing")
	case sizeOf(request.Metadata) > maxMetadata:
		return nil, refuse(invalid, "the metadata is larger than %d KiB", maxMetadata>>10)
	case room <= 0 || v.r.ContentLength > limit:
		return nil, full
	}
	h, err := v.startHelper(request)
	if err != nil {
		return nil, err
	}
	defer h.finish()
	source := &trackedReader{Reader: content}
	// If the helper stops reading, its reply says why.
	if n, _ := io.Copy(struct{ io.Writer }{h.Stdin}, io.LimitReader(source, room)); n == room {
		return nil, full
	}
	if source.err != nil {
		return nil, refuse(invalid, "the upload was cut short: %v", source.err)
	}
	_ = h.Stdin.Close()
	return h.reply()
}

// trackedReader tells a failure to read from one to write.
type trackedReader struct {
	io.Reader
	err error
}

func (r *trackedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}
