// Package agents runs the real agents under paddock, against a mock model and on
// a network with no way out. Its tests need the build tag "rigs".
package agents
