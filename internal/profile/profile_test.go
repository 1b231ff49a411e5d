package profile

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestEveryProfileParsesAndNamesOnlyItsOwnPlaces(t *testing.T) {
	for _, p := range All() {
		details := p.Details()
		state := details.State
		paths := slices.Concat(state.Shared, state.Databases, state.Private, state.Fetched, state.Scratch, state.Quiet)
		for _, file := range state.Files {
			paths = append(paths, file.Path)
		}
		for _, setting := range details.BaseURLs {
			paths = append(paths, setting.File)
		}
		for _, path := range paths {
			if place, _, _ := strings.Cut(path, "/"); p.Places[place] == "" {
				t.Errorf("%s: %q starts with no place", p.Name, path)
			}
		}
		if !json.Valid(p.Policy()) || len(p.Commands) == 0 {
			t.Errorf("%s has commands %q and policy %s", p.Name, p.Commands, p.Policy())
		}
	}
}
