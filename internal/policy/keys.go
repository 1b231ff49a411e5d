package policy

import "sync"

// key is one key of a policy file. The table of them drives parsing, flags and
// the JSON Schema.
type key struct {
	name, about string
	shape
}

// shape is the form of a value, and what reading one does.
type shape struct {
	kinds []Kind
	// example is shown when the value has another type.
	example string
	choices []string
	whole   bool
	// members are an object's keys. If it has none, the user names them.
	members []key
	// each is the shape of a list's entries, or of the members that the user names.
	each *shape
	// read takes a plain value, or starts an object; finish ends one.
	read, finish func(*decoder, Node) error
}

// effect says how a path is used, which decides what an unset variable means.
type effect int

const (
	opens effect = iota
	closes
)

var keyTable = sync.OnceValue(func() shape {
	return object(
		key{"$schema", "Where an editor finds this schema.", text(`"./policy.schema.json"`, func(*decoder, Node) error { return nil })},
		key{"version", "The version of this format.", number("1", true, (*decoder).version)},
		key{"extends", "Other files, relative to this one, or built-in profiles by name.", list(text(`"./team.json"`, (*decoder).extend))},
		key{"boundary", "What enforces the policy: native, landlock, seatbelt, container, gvisor, vm or remote.", text(`"native"`, (*decoder).boundary)},
		key{"image", "An OCI image as the root. Empty shows the system folders of the host.", text(`"debian:12"`, (*decoder).image)},
		key{"filesystem", "Which files can be read and written.", filesystemKeys()},
		key{"network", "Which hosts, sockets and ports can be reached.", networkKeys()},
		key{"env", "Variables, besides the harmless ones that are inherited.", object(
			key{"pass", "Variables that keep their real value inside; * matches any text in a name.", list(text(`"NODE_ENV"`, (*decoder).passVar))},
			key{"set", "Variables with a fixed value.", named(`{"CI": "1"}`, text(`"1"`, (*decoder).setVar))},
		)},
		key{"secrets", "Variables that hold a stand-in, swapped for the real value at the gateway.", secretKeys()},
		key{"logins", "Your logins to registries and clouds that the sandbox may use, as `paddock connect` writes them.", list(text(`"npm@npm.example.com:443"`, (*decoder).login))},
		key{"process", "Which programs can run.", processKeys()},
		key{"desktop", "What the host's desktop does for the sandbox.", desktopKeys()},
		key{"limits", "What the whole sandbox may use.", object(
			key{"memory", "Memory in use, such as 512M or 4G.", shape{kinds: []Kind{KindString, KindNumber}, example: `"4G"`, read: (*decoder).memory}},
			key{"cpus", "How many processors' worth of time.", number("2", false, (*decoder).cpus)},
			key{"pids", "How many processes and threads.", number("2000", true, (*decoder).pids)},
			key{"time", "How long it may live, such as 90s or 8h.", text(`"8h"`, (*decoder).timeLimit)},
		)},
	)
})

func filesystemKeys() shape {
	return object(
		key{"allowRead", "Paths that can be read.", paths(opens, func(p *Policy) *[]PathRule { return &p.Filesystem.AllowRead })},
		key{"denyRead", "Paths that are hidden.", paths(closes, func(p *Policy) *[]PathRule { return &p.Filesystem.DenyRead })},
		key{"allowWrite", "Paths that can be read and written.", paths(opens, func(p *Policy) *[]PathRule { return &p.Filesystem.AllowWrite })},
		key{"denyWrite", "Paths that cannot be changed.", paths(closes, func(p *Policy) *[]PathRule { return &p.Filesystem.DenyWrite })},
		key{"allowDevices", "Devices that can be opened.", paths(opens, func(p *Policy) *[]PathRule { return &p.Filesystem.AllowDevices })},
		key{"allowGitConfig", "Lets the repository's configuration be changed.", toggle(func(p *Policy) *Setting[bool] { return &p.Filesystem.AllowGitConfig })},
		key{"allowAllRecords", "Lets an agent share the transcripts and memory of all projects with the host.", toggle(func(p *Policy) *Setting[bool] { return &p.Filesystem.AllowAllRecords })},
		key{"readOnlyStart", "Leaves the start folder writable only where allowWrite says.", toggle(func(p *Policy) *Setting[bool] { return &p.Filesystem.ReadOnlyStart })},
	)
}

func networkKeys() shape {
	rule := object(
		key{"host", "The host whose requests are judged.", text(`"api.github.com"`, (*decoder).ruleHost)},
		key{"allow", `The only requests that are served, as "METHOD /path".`, list(text(`"GET /repos/**"`, (*decoder).ruleAllow)).starting((*decoder).startAllow)},
		key{"deny", `Requests that are refused, as "METHOD /path".`, list(text(`"DELETE /**"`, (*decoder).ruleDeny))},
		key{"git", "Lets clone and fetch through, and refuses push.", choice((*decoder).ruleGit, "fetch-only")},
		key{"allowEncodedSlash", "False refuses a path that holds %2F.", shape{kinds: []Kind{KindBool}, example: "false", read: (*decoder).ruleSlash}},
	).starting((*decoder).startRule)
	rule.example, rule.finish = `{"host": "github.com", "git": "fetch-only"}`, (*decoder).finishRule
	return object(
		key{"defaults", "False drops the built-in hosts.", toggle(func(p *Policy) *Setting[bool] { return &p.Network.Defaults })},
		key{"allowedDomains", "Names, *.names, addresses and ranges that can be reached, each with or without a port.", list(text(`"docs.example.com"`, (*decoder).allowHost))},
		key{"deniedDomains", "Hosts that are refused, whatever allows them.", list(text(`"gist.github.com"`, (*decoder).denyHost))},
		key{"unlisted", "What becomes of a public host that no rule names.", choice((*decoder).unlisted, "deny", "ask", "allow")},
		key{"rules", "Limits on the HTTP requests that an allowed host is sent.", list(rule)},
		key{"bodyIsWrite", "Rules judge a GET or HEAD that has a body as a POST too.", toggle(func(p *Policy) *Setting[bool] { return &p.Network.BodyIsWrite })},
		key{"denyOwnAddresses", "Refuses a name that resolves to this machine, unless that address is listed.", toggle(func(p *Policy) *Setting[bool] { return &p.Network.DenyOwnAddresses })},
		key{"allowUnixSockets", "The host's sockets that can be connected to.", paths(opens, func(p *Policy) *[]PathRule { return &p.Network.AllowUnixSockets })},
		key{"publishPorts", "Ports inside that the host's loopback reaches.", list(number("3000", true, (*decoder).publish))},
	)
}

func secretKeys() shape {
	secret := object(
		key{"from", "store:NAME, env:NAME, file:PATH, command:LINE, vault:MOUNT/PATH#FIELD or infisical:PROJECT/ENV/PATH#NAME.", text(`"store:github"`, (*decoder).secretFrom)},
		key{"hosts", "The only hosts that get the real value. Naming them allows them.", list(text(`"api.github.com"`, (*decoder).secretHost))},
		key{"for", "How long the secret can be used, such as 1h.", text(`"1h"`, (*decoder).secretFor)},
	).starting((*decoder).startSecret)
	secret.example, secret.finish = `{"from": "store:github", "hosts": ["api.github.com"]}`, (*decoder).finishSecret
	return named(`{"GITHUB_TOKEN": `+secret.example+`}`, secret)
}

func processKeys() shape {
	return object(
		key{"denyExec", "Programs that cannot be run, loaded or copied.", programs(func(p *Policy) *[]Setting[string] { return &p.Process.DenyExec })},
		key{"allowExec", "If not empty, the only programs that can run.", programs(func(p *Policy) *[]Setting[string] { return &p.Process.AllowExec })},
		key{"allowNested", "Lets programs make sandboxes of their own, at the cost of Landlock's file rules.", toggle(func(p *Policy) *Setting[bool] { return &p.Process.AllowNested })},
		key{"user", "Another account of this machine to run as. Empty is your own.", text(`"paddock-agent"`, (*decoder).user)},
	)
}

func object(members ...key) shape {
	return shape{kinds: []Kind{KindObject}, example: `{"` + members[0].name + `": ` + members[0].example + `}`, members: members}
}

func named(example string, each shape) shape {
	return shape{kinds: []Kind{KindObject}, example: example, each: &each}
}

func list(each shape) shape {
	return shape{kinds: []Kind{KindList}, example: "[" + each.example + "]", each: &each}
}

func (s shape) starting(read func(*decoder, Node) error) shape {
	s.read = read
	return s
}

func text(example string, read func(*decoder, Node) error) shape {
	return shape{kinds: []Kind{KindString}, example: example, read: read}
}

func choice(read func(*decoder, Node) error, choices ...string) shape {
	s := text(`"`+choices[0]+`"`, read)
	s.choices = choices
	return s
}

func number(example string, whole bool, read func(*decoder, Node) error) shape {
	return shape{kinds: []Kind{KindNumber}, example: example, whole: whole, read: read}
}

func toggle(field func(*Policy) *Setting[bool]) shape {
	return shape{kinds: []Kind{KindBool}, example: "true", read: func(d *decoder, n Node) error {
		*field(&d.Rules) = at(d, n, n.Text == "true")
		return nil
	}}
}

func paths(use effect, field func(*Policy) *[]PathRule) shape {
	return list(text(`"~/docs"`, func(d *decoder, n Node) error { return d.path(n, use, field(&d.Rules)) }))
}

func programs(field func(*Policy) *[]Setting[string]) shape {
	return list(text(`"terraform"`, func(d *decoder, n Node) error { return d.program(n, field(&d.Rules)) }))
}
