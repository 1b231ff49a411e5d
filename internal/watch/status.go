// Package watch is the live view of running sandboxes, in which the user
// answers their questions. It draws what it is given and decides nothing.
package watch

import "time"

// Question is a connection that waits for the user.
type Question struct {
	// ID is unique within one sandbox.
	ID       int       `json:"id"`
	Host     string    `json:"host"`
	Port     int       `json:"port"`
	Deadline time.Time `json:"deadline"`
}
