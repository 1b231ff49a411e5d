package config

import (
	"strings"

	"paddock/internal/fault"
	"paddock/internal/policy"
	"paddock/internal/userenv"
)

// Keys of flags that do not mirror one key of a file.
const (
	// KeyOff takes no value.
	KeyOff = "network.off"
	// KeyEnv takes NAME or NAME=VALUE.
	KeyEnv = "env"
	// KeySecret takes NAME or NAME=HOST,HOST.
	KeySecret = "secrets"
)

// Flag is one use of a flag that mirrors a key. It is checked as that key is.
type Flag struct {
	// Name is as in "--allow-host", and Key as in "network.allowedDomains".
	Name, Key, Value string
}

func (l *loader) flags(r Request) error {
	for _, flag := range r.Flags {
		if flag.Key == KeyOff {
			doc := &policy.Document{Name: flag.Name, Layer: policy.LayerFlag}
			doc.Rules.Network.Off = policy.Setting[bool]{Value: flag.Value != "false", Origin: policy.Origin{Layer: doc.Layer, File: doc.Name}}
			l.documents = append(l.documents, doc)
			continue
		}
		if flag.Key == KeySecret && holdsAValue(r.Env, flag.Value) {
			return fault.New(flag.Name+" takes a name and hosts, and this looks like a secret's value",
				"export the value, or store it with `paddock secret set`, and write "+flag.Name+" NAME=HOST")
		}
		for _, root := range flag.trees() {
			if err := l.tree(flag.Name, root, policy.LayerFlag); err != nil {
				return err
			}
		}
	}
	return nil
}

// holdsAValue notices `--secret NAME=$NAME` and `--secret $NAME`. Taken for a
// host or a name, the value would be printed, and could be asked for inside.
func holdsAValue(env userenv.Env, text string) bool {
	const shortestKey = 20
	looksRandom := func(word string) bool {
		return len(word) >= shortestKey && !strings.ContainsAny(word, ".:,") && strings.ContainsAny(word, "0123456789") && word != strings.ToUpper(word)
	}
	name, hosts, _ := strings.Cut(text, "=")
	return (looksRandom(name) && env.Get(name) == "") || looksRandom(hosts) || (hosts != "" && hosts == env.Get(name))
}

// trees returns the files that would say what the flag does.
func (f Flag) trees() []policy.Node {
	name, value, hasValue := strings.Cut(f.Value, "=")
	switch f.Key {
	case KeyEnv:
		if !hasValue {
			return []policy.Node{policy.Assign("env.pass", name)}
		}
		return []policy.Node{objectAt(policy.Node{Kind: policy.KindString, Text: value}, "env", "set", name)}
	case KeySecret:
		hosts := policy.Node{Kind: policy.KindList}
		if hasValue {
			for host := range strings.SplitSeq(value, ",") {
				hosts.Items = append(hosts.Items, policy.Node{Kind: policy.KindString, Text: strings.TrimSpace(host)})
			}
		}
		return []policy.Node{objectAt(hosts, "secrets", name, "hosts")}
	case "network.allowedDomains", "network.deniedDomains", "network.publishPorts":
		var roots []policy.Node
		for entry := range strings.SplitSeq(f.Value, ",") {
			roots = append(roots, policy.Assign(f.Key, strings.TrimSpace(entry)))
		}
		return roots
	}
	return []policy.Node{policy.Assign(f.Key, f.Value)}
}

// objectAt returns an object that holds value under these nested keys.
func objectAt(value policy.Node, keys ...string) policy.Node {
	if len(keys) == 0 {
		return value
	}
	member := objectAt(value, keys[1:]...)
	member.Key = keys[0]
	return policy.Node{Kind: policy.KindObject, Items: []policy.Node{member}}
}
