//go:build linux

package image

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"strings"
)

const (
	maxDocument = 4 << 20
	maxNesting  = 4
)

// description is one image in a store.
type description struct {
	// digest is that of the configuration, which holds those of the layers. So it
	// names all of the content, once each layer has been checked.
	digest string
	layers []string
	config config
}

type platform struct{ OS, Architecture string }

type config struct {
	platform
	Config struct{ Env []string }
	RootFS struct {
		DiffIDs []string `json:"diff_ids"`
	}
}

type descriptor struct {
	Digest      string
	Platform    platform
	Annotations map[string]string
}

func (d descriptor) file() string { return "blobs/" + strings.Replace(d.Digest, ":", "/", 1) }

func (p platform) runsHere() bool {
	return cmp.Or(p.OS, "linux") == "linux" && cmp.Or(p.Architecture, runtime.GOARCH) == runtime.GOARCH
}

func (s store) decode(name string, into any) ([]byte, error) {
	f, err := s.open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxDocument))
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}

// describe finds the image with that tag, or the only one.
func (s store) describe(tag string) (d description, err error) {
	var configFile string
	if configFile, d.layers, err = s.inDockerArchive(tag); errors.Is(err, fs.ErrNotExist) {
		configFile, d.layers, err = s.inLayout(tag)
	}
	if err != nil {
		return d, err
	}
	text, err := s.decode(configFile, &d.config)
	switch {
	case err != nil:
		return d, err
	case !d.config.runsHere():
		return d, &problem{fmt.Sprintf("it is for %s/%s", d.config.OS, d.config.Architecture), "get the image for linux/" + runtime.GOARCH}
	case len(d.layers) != len(d.config.RootFS.DiffIDs):
		return d, errors.New("its manifest and its configuration disagree on the layers")
	}
	d.digest = fmt.Sprintf("%x", sha256.Sum256(text))
	return d, nil
}

func (s store) inDockerArchive(tag string) (config string, layers []string, err error) {
	type saved struct {
		Config           string
		RepoTags, Layers []string
	}
	var images []saved
	if _, err := s.decode("manifest.json", &images); err != nil {
		return "", nil, err
	}
	found, err := choose(images, tag, func(image saved) []string { return image.RepoTags })
	return found.Config, found.Layers, err
}

func (s store) inLayout(tag string) (config string, layers []string, err error) {
	for name, depth := "index.json", 0; depth < maxNesting; depth, tag = depth+1, "" {
		var document struct {
			Manifests, Layers []descriptor
			Config            descriptor
		}
		if _, err := s.decode(name, &document); depth == 0 && errors.Is(err, fs.ErrNotExist) {
			return "", nil, &problem{"it has no index.json or manifest.json", "name an OCI layout, or what `docker save` writes; `docker export` writes no image"}
		} else if err != nil {
			return "", nil, err
		}
		if document.Config.Digest != "" {
			for _, layer := range document.Layers {
				layers = append(layers, layer.file())
			}
			return document.Config.file(), layers, nil
		}
		here := slices.DeleteFunc(document.Manifests, func(d descriptor) bool { return !d.Platform.runsHere() })
		found, err := choose(here, tag, func(d descriptor) []string { return strings.Fields(d.Annotations["org.opencontainers.image.ref.name"]) })
		if err != nil {
			return "", nil, err
		}
		name = found.file()
	}
	return "", nil, errors.New("its indexes lead to no image")
}

func choose[T any](images []T, tag string, tagsOf func(T) []string) (found T, err error) {
	var all []string
	for _, image := range images {
		if slices.Contains(tagsOf(image), tag) || tag == "" && len(images) == 1 {
			return image, nil
		}
		all = append(all, tagsOf(image)...)
	}
	if len(images) == 0 {
		return found, &problem{"it holds no image for this machine", "get the image for linux/" + runtime.GOARCH}
	}
	return found, &problem{fmt.Sprintf("the tags in it are %q", all), "name one of them, as in oci:PATH:TAG, or save that image alone"}
}
