package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"paddock/internal/server/driver"
	"paddock/internal/server/files"
)

const (
	// maxMessage bounds a JSON body or a frame.
	maxMessage = 4 << 20
	// patience is how long a client may take over one read or write.
	patience = time.Minute
)

// code is a kind of failure, named as Connect names it.
type code string

const (
	invalid         code = "invalid_argument"
	unauthenticated code = "unauthenticated"
	forbidden       code = "permission_denied"
	notFound        code = "not_found"
	conflict        code = "already_exists"
	precondition    code = "failed_precondition"
	exhausted       code = "resource_exhausted"
	unsupported     code = "unimplemented"
	unavailable     code = "unavailable"
	overdue         code = "deadline_exceeded"
	internal        code = "internal"
	noSpace         code = files.CodeNoSpace
	tooLarge        code = "too_large"
)

func (c code) status() int {
	return cmp.Or(map[code]int{
		invalid: 400, precondition: 400, unauthenticated: 401, forbidden: 403, notFound: 404, conflict: 409, tooLarge: 413,
		exhausted: 429, unsupported: 501, unavailable: 502, overdue: 504, noSpace: 507,
	}[c], http.StatusInternalServerError)
}

// failure is an error that a client may be told.
type failure struct {
	Code    code   `json:"code"`
	Message string `json:"message"`
}

func (f *failure) Error() string { return f.Message }

// forRPC keeps to the codes that Connect has.
func (f *failure) forRPC() *failure {
	if f.Code == noSpace || f.Code == tooLarge {
		return &failure{exhausted, f.Message}
	}
	return f
}

func refuse(c code, format string, args ...any) error {
	return &failure{c, fmt.Sprintf(format, args...)}
}

// explain keeps what the client did not cause, which may name the server's files, for the log.
func (s *Server) explain(err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	if text, ok := errors.AsType[driver.InvalidError](err); ok {
		return &failure{invalid, string(text)}
	}
	s.Log.Error("failure", "error", err)
	return &failure{internal, "the server could not do that; its log says why"}
}

// fail answers in E2B's form.
func (s *Server) fail(w http.ResponseWriter, err error) {
	f := s.explain(err)
	status := f.Code.status()
	if status != http.StatusInternalServerError {
		w.Header().Set("Should-Retry", "false")
	}
	respond(w, status, object{"code": status, "message": f.Message})
}

type object = map[string]any

func respond(w http.ResponseWriter, status int, body any) {
	data, _ := json.Marshal(body) // maps of plain values
	if err := accountOf(w).hold(len(data)); err != nil {
		status = http.StatusTooManyRequests
		data, _ = json.Marshal(object{"code": status, "message": err.Error()})
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n')) // the client has gone
}

// response notes the status, and gives up on a client that does not read.
type response struct {
	http.ResponseWriter
	status  int
	begun   bool
	account account
}

func (w *response) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *response) WriteHeader(status int) {
	w.status, w.begun = status, true
	w.ResponseWriter.WriteHeader(status)
}

func (w *response) Write(p []byte) (int, error) {
	w.begun = true
	defer w.patiently()()
	return w.ResponseWriter.Write(p)
}

// FlushError is called by http.ResponseController.
func (w *response) FlushError() error {
	defer w.patiently()()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// patiently lifts the deadline again, since one that passes ends an idle HTTP/2 stream.
func (w *response) patiently() (done func()) {
	control := http.NewResponseController(w.ResponseWriter)
	_ = control.SetWriteDeadline(time.Now().Add(patience))
	return func() { _ = control.SetWriteDeadline(time.Time{}) }
}

// patientBody gives up on a client that stops sending.
type patientBody struct {
	w http.ResponseWriter
	r *http.Request
}

func (b patientBody) Read(p []byte) (int, error) {
	control := http.NewResponseController(b.w)
	_ = control.SetReadDeadline(time.Now().Add(2 * patience)) // longer than a client's keepalive
	n, err := b.r.Body.Read(p)
	if err == nil || errors.Is(err, io.EOF) {
		_ = control.SetReadDeadline(time.Time{})
	}
	return n, err
}

// readJSON reads a whole body, which may be empty.
func readJSON(w http.ResponseWriter, r *http.Request, into any) error {
	oversized := refuse(tooLarge, "the body is larger than %d MiB", maxMessage>>20)
	if r.ContentLength > maxMessage {
		return oversized
	}
	data, err := readHeld(w, patientBody{w, r}, maxMessage+1)
	switch {
	case err != nil:
		return err
	case len(data) > maxMessage:
		return oversized
	case len(data) == 0:
		return nil
	}
	return decode(data, into)
}

// decode refuses a field that it would otherwise ignore.
func decode(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil && len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		err = errors.New("there is more after its end")
	}
	if err == nil {
		return nil
	}
	if field, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return refuse(invalid, "the field %s is not supported by paddockd", clip(field))
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return refuse(invalid, "malformed JSON: %s cannot be %s", clip(cmp.Or(wrong.Field, "the body")), clip(wrong.Value))
	}
	return refuse(invalid, "malformed JSON: %s", clip(err.Error()))
}
