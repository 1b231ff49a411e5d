package policy

// DefaultBoundary is the one that a policy gets unless it names another.
const DefaultBoundary = "native"
