package main

import (
	"fmt"
	"strings"

	"paddock/test/rig"
)

func init() {
	for _, engine := range []string{"docker", "podman"} {
		rows = append(rows, row{
			name: engine, title: "start and exit of `true` in the container boundary, on " + engine, unit: "ms",
			rounds: 20, prepare: func(l *lab) []contender { return container(l, engine) }, base: "bare engine", target: atMostTimes(1.5),
		})
	}
}

func container(l *lab, engine string) []contender {
	l.UseEngine(engine)
	l.In(l.Elsewhere).Outside(fmt.Sprintf(
		`cp --parents /bin/true $(ldd /bin/true | grep -o '[[:space:]]/[^ ]*') . && tar c . | %s import - localhost/true`, engine)).OK()
	bare := wrapper{name: "bare engine", m: l.Machine, prefix: strings.Fields(engine + " run --rm --network=none localhost/true")}
	ours := wrapper{name: "paddock", m: l.Machine, prefix: []string{rig.Binary(), "run", "--boundary", "container", "--"}}
	return each(l.elapsed("/bin/true"), bare, ours)
}
