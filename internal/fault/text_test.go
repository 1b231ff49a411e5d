package fault

import (
	"os/exec"
	"testing"
)

func TestEscape(t *testing.T) {
	tests := []struct{ name, text, want string }{
		{"ordinary text is kept", `Zoë's "a\b"`, `Zoë's "a\b"`},
		{"an escape sequence is shown", "\x1b[2J", `\x1b[2J`},
		{"a line break cannot start a message", "a\npaddock: b", `a\npaddock: b`},
		{"an eight-bit control is shown", "\u009b\x9b", `\u009b\x9b`},
		{"a direction mark is shown", "a\u202eb", `a\u202eb`},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := Escape(tt.text); got != tt.want {
				t.Errorf("Escape(%q) = %s, want %s", tt.text, got, tt.want)
			}
		})
	}
}

func TestAShellReadsShellWordBack(t *testing.T) {
	for _, word := range []string{"", "plain", "a b", "it's", `a"$HOME"b`, "a;b", "*.test", "50%", "a\nb", "~root"} {
		out, err := exec.CommandContext(t.Context(), "sh", "-c", "printf %s "+ShellWord(word)).Output()
		if err != nil || string(out) != word {
			t.Errorf("%q came back as %q: %v", word, out, err)
		}
	}
}
