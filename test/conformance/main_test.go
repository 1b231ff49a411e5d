// Package conformance holds what every boundary must do, as a user sees it.
// PADDOCK_BOUNDARY names the boundary under test.
//
// A test whose name starts with a number, as TestS17PublishedPort does, covers
// that scenario of docs/testing.md. Heavy ones carry the build tag rigs.
package conformance

import (
	"testing"

	"paddock/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
