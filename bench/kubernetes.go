//go:build linux

package main

import (
	"syscall"
	"time"

	"paddock/test/cluster"
	"paddock/test/served"
)

func init() {
	rows = append(rows, row{
		name: "kubernetes-pool", title: "from a request to create a sandbox to its first command's result, on a cluster of one node", unit: "ms",
		rounds: 7, prepare: kubernetesPool, base: "warm pool", target: atLeastTimes(5),
	})
}

// kubernetesPool starts a server for each sample, since a namespace has one at a time.
func kubernetesPool(l *lab) []contender {
	c := cluster.Start(l.t, l.Machine)
	sample := func(pool string) func() float64 {
		return func() float64 {
			s := served.Start(l.t, l.Machine, c.Flags("--pool", pool)...)
			if pool != "0" {
				s.Expect(`"msg":"warm"`)
			}
			c.Await("the server's trial pod is gone", "", "get", "pods", "-n", cluster.Namespace, "-l", "paddock/sandbox", "-o", "name")
			began := time.Now()
			b, err := firstResult(s)
			if err != nil {
				l.t.Fatalf("%v\n%s", err, s.Stderr())
			}
			took := time.Since(began)
			b.API("DELETE", "", "")
			s.Signal(syscall.SIGTERM)
			s.Wait().OK()
			return took.Seconds() * 1000
		}
	}
	return []contender{{name: "warm pool", sample: sample("1")}, {name: "cold pod", sample: sample("0")}}
}
