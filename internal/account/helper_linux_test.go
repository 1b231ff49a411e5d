package account

import (
	"fmt"
	"testing"
)

func TestSwapping(t *testing.T) {
	tests := []struct {
		name, ownMap string
		a, b         int
		want         string
	}{
		{"without a map no other id is mapped", "", 1000, 999, "[{1000 999 1} {999 1000 1}]"},
		{"the rest stay as they are", "0 0 2000\n", 1000, 500, "[{1000 500 1} {500 1000 1} {0 0 500} {501 501 499} {1001 1001 999}]"},
		{"neighbours and ends leave no empty range", "0 0 3\n", 0, 1, "[{0 1 1} {1 0 1} {2 2 1}]"},
		{"each range of a container's is cut apart", "0 1000 1\n1 100000 10\n", 0, 10, "[{0 10 1} {10 0 1} {1 1 9}]"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := fmt.Sprint(swapping(tt.ownMap, tt.a, tt.b)); got != tt.want {
				t.Errorf("got %s, want %s", got, tt.want)
			}
		})
	}
}
