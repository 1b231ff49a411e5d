package main

func init() {
	rows = append(rows, row{
		name: "landlock", title: "start and exit of `true` with --boundary landlock", unit: "ms",
		rounds: 100, prepare: startLandlock, base: "native", target: atMostTimes(1),
	})
}

func startLandlock(l *lab) []contender {
	native := l.paddock()
	native.name = "native"
	return each(l.elapsed("true"), native, l.paddock("--boundary", "landlock"))
}
