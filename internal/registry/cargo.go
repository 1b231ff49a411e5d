package registry

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"paddock/internal/keyfile"
)

// cargoFile is found from every folder, and yields to a project's own. CARGO_HOME
// will not do: it is a cache, which outlasts the stand-ins.
const cargoFile = "/.cargo/config.toml"

func (s *Settings) readCargo() {
	home := s.path(s.home(".cargo"), "CARGO_HOME")
	tree, file, ok := s.cargoFile(home + "/config")
	if !ok {
		s.onWrite(func(in *Inside) {
			in.Files[cargoFile] = []byte("[source.crates-io]\nreplace-with = 'nowhere'\n[source.nowhere]\nregistry = 'sparse+https://" + Nowhere + "/'\n")
		})
		return
	}
	// indexes has each registry's address, by its name as a variable spells it.
	indexes := map[string]setValue{}
	for name := range tableAt(tree, "registries") {
		indexes[variableName(name)] = setValue{tree.Text("registries", name, "index"), file}
	}
	for _, variable := range s.env.Vars {
		if rest, is := strings.CutPrefix(variable, "CARGO_REGISTRIES_"); is {
			if name, address, is := strings.Cut(rest, "_INDEX="); is {
				indexes[name] = setValue{address, "CARGO_REGISTRIES_" + name + "_INDEX"}
			}
		}
	}
	if len(indexes) > 0 {
		s.cargoRegistries(indexes, tree, home)
	}
	kept := map[string]any{}
	if name := cmp.Or(s.env.Get("CARGO_REGISTRY_DEFAULT"), tree.Text("registry", "default")); name != "" {
		kept["registry"] = map[string]any{"default": name}
	}
	sources := map[string]any{}
	for name := range tableAt(tree, "source") {
		source := pick(tableAt(tree, "source", name), "replace-with", "directory", "local-registry")
		if address := tree.Text("source", name, "registry"); address != "" {
			source["registry"], _ = s.addCargo(setValue{address, file})
		}
		sources[name], kept["source"] = source, sources
	}
	if len(kept) > 0 {
		s.onWrite(func(in *Inside) { in.Files[cargoFile], _ = toml.Marshal(kept) })
	}
}

// cargoFile reads a file under its present name, or else its old one.
func (s *Settings) cargoFile(stem string) (tree keyfile.Tree, file string, ok bool) {
	for _, file = range []string{stem + ".toml", stem} {
		if tree, ok = s.readTOML("cargo", file); tree != nil || !ok {
			break
		}
	}
	return tree, file, ok
}

func (s *Settings) cargoRegistries(indexes map[string]setValue, config keyfile.Tree, home string) {
	credentials, _, _ := s.cargoFile(home + "/credentials")
	tokens := map[string]string{}
	for _, tree := range []keyfile.Tree{config, credentials} {
		for name := range tableAt(tree, "registries") {
			tokens[variableName(name)] = cmp.Or(tree.Text("registries", name, "token"), tokens[variableName(name)])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(indexes)) {
		prefix := "CARGO_REGISTRIES_" + name
		address, r := s.addCargo(indexes[name])
		if r != nil {
			r.Token = cmp.Or(s.env.Get(prefix+"_TOKEN"), tokens[name])
		}
		s.onWrite(func(in *Inside) {
			if in.set(prefix+"_INDEX", address); r != nil && r.StandIn != "" {
				in.Env[prefix+"_TOKEN"], in.Env[prefix+"_CREDENTIAL_PROVIDER"] = r.StandIn, "cargo:token"
			}
		})
	}
}

// addCargo returns an index's address without any password.
func (s *Settings) addCargo(index setValue) (string, *Registry) {
	address, sparse := strings.CutPrefix(index.text, "sparse+")
	r := s.add("cargo", address, index.from)
	if address = r.link(address); r != nil {
		// Only the index says where on the host its crates are.
		r.Path, r.Token = "/", ""
	}
	if sparse {
		address = "sparse+" + address
	}
	return address, r
}

func tableAt(tree keyfile.Tree, key ...string) map[string]any {
	value, _ := tree.Get(key...)
	table, _ := value.(map[string]any)
	return table
}
