package intercept

func (i *Interceptor) headers(host string) map[string]string {
	if i.Headers == nil {
		return nil
	}
	return i.Headers(host)
}

// inject sets the host's configured headers. They are mostly credentials, so
// clear text gets none.
func (x *exchange) inject() {
	if !x.secure {
		return
	}
	for name, value := range x.headers(x.target.Host) {
		x.out.Header.Set(name, value)
	}
}
