package standin

import (
	"regexp"
	"strings"
	"testing"
)

func TestShape(t *testing.T) {
	tests := []struct{ name, value, want string }{
		{"the longest public prefix stays", "sk-ant-oat01-" + strings.Repeat("x", 40), `^sk-ant-oat01-\w{40}$`},
		{"an unknown prefix does not", "corp_prod_" + strings.Repeat("x", 30), `^[A-Za-z0-9]{40}$`},
		{"hexadecimal stays so", strings.Repeat("0f", 20), `^[0-9a-f]{40}$`},
		{"a UUID stays one", "123e4567-e89b-42d3-a456-426614174000", `^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-8[0-9a-f]{3}-[0-9a-f]{12}$`},
		{"a JWT stays one, without its claims", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJ4In0." + strings.Repeat("x", 60), `^eyJ[\w-]+\.eyJleHAi[\w-]+\.\w+$`},
		{"a short value is made long enough", "pin", `^\w{16}$`},
		{"a value that is only a prefix is not given away", "ghp_", `^[A-Za-z0-9]{16}$`},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got := New(tt.value)
			if !regexp.MustCompile(tt.want).MatchString(got) || len(got) != max(len(tt.value), minRandom) {
				t.Errorf("New(%q) = %q, want its length and %s", tt.value, got, tt.want)
			}
			if got == New(tt.value) {
				t.Errorf("two stand-ins are both %q", got)
			}
		})
	}
}
