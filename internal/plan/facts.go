package plan

import "paddock/internal/userenv"

// Kind is what a path leads to.
type Kind uint8

// The kinds. Missing also stands for a path that the user cannot reach.
const (
	Missing Kind = iota
	Regular
	Folder
	Socket
	Device
	Pipe
)

// Hop is a link that was followed.
type Hop struct {
	// Path is where the link lies, and Text is what it says.
	Path, Text string
}

// Node is where a name leads on the host.
type Node struct {
	// Path is free of links.
	Path string
	// Name is the name with all links but a final one followed.
	Name string
	Kind Kind
	Size int64
	// Via lists the links between the name and Path, in order.
	Via []Hop
}

// Matches is what a glob stands for on the host.
type Matches struct {
	// Base is the folder that the pattern starts from.
	Base  Node
	Nodes []Node
}

// Mount is one of the host's mounts: the folder Root of Device, seen at Point.
type Mount struct {
	Device, Root, Point string
}

// Facts is all that a plan knows of the host.
type Facts struct {
	User userenv.Env
	// Project holds the start folder. Name is the sandbox's.
	Project, Name, Hostname string
	Features                Features
	// Bare starts from the whole host, read-only, with the whole environment.
	Bare bool

	// Nodes answers each name that Names lists. Globs answers each pattern.
	Nodes map[string]Node
	Globs map[string]Matches
	// Secrets are the credentials that no list names: what a credential folder
	// links to, and the files of /etc that only root may read.
	Secrets []Node
	// EnvFiles are the .env files near the top of each folder that is granted.
	EnvFiles []Node
	// Twins maps a hidden or protected path to the hard links of its files.
	Twins  map[string][]string
	Mounts []Mount
	// Listings holds the entries of the folders that are shown entry by entry,
	// so that they stay scratch space themselves.
	Listings map[string][]Node
	// Sockets are the host's, sought only where the kernel cannot close them all.
	Sockets []string
	// Programs maps each entry of denyExec and allowExec to its files.
	Programs map[string][]Node
	// ProgramDirs and Loaders are the folders on PATH and the dynamic loaders of
	// the programs in allowExec.
	ProgramDirs, Loaders []string
}

// node returns what is known of a name; one that was not looked up is missing.
func (f *Facts) node(name string) Node {
	if n, ok := f.Nodes[name]; ok {
		return n
	}
	return Node{Path: name, Name: name}
}
