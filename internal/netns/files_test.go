package netns

import "testing"

func TestNameSwitch(t *testing.T) {
	tests := []struct{ name, conf, want string }{
		{"daemons are dropped", "passwd: files sss\nhosts: resolve [!UNAVAIL=return] dns\n", "passwd: files sss\nhosts: files dns\n"},
		{"a plain file needs no stand-in", "hosts:   files dns\n", ""},
		{"nor does a missing one", "", ""},
	}
	for _, tt := range tests {
		if got := string(NameSwitch([]byte(tt.conf))); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}
