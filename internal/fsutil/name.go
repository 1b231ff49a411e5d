package fsutil

import "strconv"

// Name is a path in a stored format. Unlike a string it survives JSON even if
// it is not UTF-8.
type Name string

// MarshalText escapes the name as Go does a string.
func (n Name) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(n))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

// UnmarshalText undoes MarshalText.
func (n *Name) UnmarshalText(text []byte) error {
	name, err := strconv.Unquote(`"` + string(text) + `"`)
	*n = Name(name)
	return err
}
