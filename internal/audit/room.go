package audit

import "time"

// RoomName is what the binary is called in the room: namespaces in which the
// machine looks as it is, but all changes to the user's folders stay in memory
// and there is no network. The whole audit of an agent, canaries and listeners
// too, takes place there, so the room is no wall between the two.
const RoomName = "paddock-audit"

type roomJob struct {
	Agent, Program string
	Patience       time.Duration
}
