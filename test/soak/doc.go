// Package soak kills sandboxes at random moments and fills the disk under them.
// Its tests carry the build tag soak; `make soak` runs them.
package soak
