package plan

import (
	"fmt"
	"slices"
)

// addPrograms adds denyExec and allowExec.
func (m *maker) addPrograms() {
	process := m.policy.Process
	m.Confinement.Processes = m.policy.Limits.PIDs.Value
	for _, entry := range process.DenyExec {
		r := rule{effect: hides, source: fromSandbox, text: fmt.Sprintf("process.denyExec %q", entry.Value), origin: entry.Origin}
		for _, r.Node = range m.facts.Programs[entry.Value] {
			m.deny(r)
		}
	}
	if nested := process.AllowNested; nested.Value {
		m.Confinement.Nested = true
		m.notef("process.allowNested (%s) weakens this sandbox: programs may make user namespaces, "+
			"and Landlock's file and socket rules are off", nested.Origin)
	}
	if m.rules.onlyListed {
		m.addAllowExec()
	}
}

func (m *maker) addAllowExec() {
	process := m.policy.Process
	switch {
	case m.Confinement.Nested:
		m.fail("process.allowExec cannot be enforced with process.allowNested", "take one of the two out")
	case !m.facts.Features.LimitsFiles():
		m.fail(fmt.Sprintf("process.allowExec needs Landlock ABI 2; this kernel has %d", m.facts.Features.LandlockABI),
			"use Linux 5.19 or later with Landlock on, or take the key out")
	}
	// Landlock judges what is run, but not what a loader maps. With these folders
	// not executable, `ld.so /usr/bin/other` fails too.
	for _, dir := range m.facts.ProgramDirs {
		m.rules.add(rule{Node: literal(dir, Folder), effect: stopsExec})
	}
	for _, entry := range process.AllowExec {
		r := rule{effect: admitsExec, source: fromPolicy, text: fmt.Sprintf("process.allowExec %q", entry.Value), origin: entry.Origin}
		var admitted, writable bool
		for _, r.Node = range m.facts.Programs[entry.Value] {
			_, planted := Planted(r.Node, m.tainted)
			s := m.rules.judge(m.rules.over(r.Path, false))
			if writable = writable || s.write || planted; s.view == host && !s.write && !planted {
				admitted = true
				m.rules.add(r)
				m.Confinement.Exec = append(m.Confinement.Exec, r.Path)
			}
		}
		switch {
		case admitted:
		case writable:
			m.fail(fmt.Sprintf("%s (%s) lies in a writable place, where anything could take its name", r.text, r.origin),
				`move it elsewhere, or list it under "filesystem.denyWrite" too`)
		default:
			m.notef("%s: no such program is in sight", r.text)
		}
	}
	if len(m.Confinement.Exec) == 0 {
		m.fail("process.allowExec admits no program that exists", "list programs by their names on PATH, or by their paths")
	}
	for _, loader := range m.facts.Loaders {
		m.rules.add(rule{Node: literal(loader, Regular), effect: admitsExec, text: "a listed program's loader", origin: builtIn})
		m.Confinement.Exec = append(m.Confinement.Exec, loader)
	}
	slices.Sort(m.Confinement.Exec)
	m.Confinement.Exec = slices.Compact(m.Confinement.Exec)
}
