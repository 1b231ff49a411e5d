// Package pi carries the extension that runs Pi's tools in a sandbox, so that an
// installed paddock can install it.
package pi

import (
	"bytes"
	"embed"
	"encoding/json"
)

//go:embed *.ts
var sources embed.FS

// Entry is the file that makes Pi load the others.
const Entry = "index.ts"

// Files returns the extension by file name, set to run the paddock at that path.
func Files(paddock string) (map[string][]byte, error) {
	quoted, err := json.Marshal(paddock)
	if err != nil {
		return nil, err
	}
	entries, err := sources.ReadDir(".")
	files := map[string][]byte{}
	for _, entry := range entries {
		text, err := sources.ReadFile(entry.Name())
		if err != nil {
			return nil, err
		}
		files[entry.Name()] = bytes.Replace(text, []byte(`PADDOCK = "paddock"`), append([]byte("PADDOCK = "), quoted...), 1)
	}
	return files, err
}
