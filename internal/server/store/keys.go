package store

import (
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"paddock/internal/fault"
)

// DefaultTeam has the key from the environment, or the first that was made.
const DefaultTeam = "default"

// idLength is how much of its hash names a key.
const idLength = 12

// Quota is what a team may use.
type Quota struct {
	// Running bounds the sandboxes that run, and Total also counts the paused.
	Running int `json:"running"`
	Total   int `json:"total"`
	// Lifetime, unless zero, bounds the seconds that one runs without a pause.
	Lifetime int64 `json:"lifetime,omitempty"`
	// Templates, unless empty, are the only ones that it may use.
	Templates []string `json:"templates,omitempty"`
}

// Key is what is known of a key, which is not the key itself.
type Key struct {
	ID      string    `json:"id"`
	Team    string    `json:"team"`
	Created time.Time `json:"created"`
	Quota   Quota     `json:"quota"`
}

// Hash returns the form in which a key is kept. Keys are random, so a slow hash
// would add nothing.
func Hash(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

// Token returns that many random bytes, in lower-case hex.
func Token(size int) string {
	random := make([]byte, size)
	rand.Read(random)
	return hex.EncodeToString(random)
}

// Quota returns a team's quota, which is the default for a new team.
func (s *Store) Quota(team string) (Quota, error) {
	found, err := query(s, "SELECT quota FROM teams WHERE name = ?", func(rows *sql.Rows) (quota Quota, err error) {
		var text []byte
		if err = rows.Scan(&text); err == nil {
			err = json.Unmarshal(text, &quota)
		}
		return quota, err
	}, team)
	if len(found) == 0 {
		return Quota{Running: 200, Total: 1000}, err
	}
	return found[0], nil
}

// SetQuota makes a team, or changes its quota.
func (s *Store) SetQuota(team string, quota Quota) error {
	text, err := json.Marshal(quota)
	if err == nil {
		_, err = s.db.Exec("INSERT INTO teams VALUES (?, ?) ON CONFLICT DO UPDATE SET quota = excluded.quota", team, string(text))
	}
	return err
}

// AddKey makes a key for a team, in the form that E2B's clients insist on.
func (s *Store) AddKey(team string, now time.Time) (string, error) {
	quota, err := s.Quota(team)
	if err == nil {
		err = s.SetQuota(team, quota)
	}
	if err != nil {
		return "", err
	}
	key := "e2b_" + Token(20)
	_, err = s.db.Exec("INSERT INTO keys VALUES (?, ?, ?)", Hash(key), team, now.Unix())
	return key, err
}

// Keys lists all keys.
func (s *Store) Keys() ([]Key, error) { return s.keys("ORDER BY team, created, hash") }

// Find returns the entry of a key, or nil.
func (s *Store) Find(key string) (*Key, error) {
	found, err := s.keys("WHERE hash = ?", Hash(key))
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

func (s *Store) keys(clause string, args ...any) ([]Key, error) {
	return query(s, "SELECT hash, team, created, quota FROM keys JOIN teams ON team = name "+clause, func(rows *sql.Rows) (key Key, err error) {
		var created int64
		var quota []byte
		if err = rows.Scan(&key.ID, &key.Team, &created, &quota); err == nil {
			err = json.Unmarshal(quota, &key.Quota)
		}
		key.ID, key.Created = key.ID[:min(idLength, len(key.ID))], time.Unix(created, 0).UTC()
		return key, err
	}, args...)
}

// RemoveKey removes the key with that id. The team's sandboxes stay.
func (s *Store) RemoveKey(id string) error {
	result, err := s.db.Exec("DELETE FROM keys WHERE substr(hash, 1, ?) = ?", idLength, id)
	if err != nil {
		return err
	}
	if removed, err := result.RowsAffected(); err != nil || removed > 0 {
		return err
	}
	return fault.New(fmt.Sprintf("no key has the id %.12q", id), "see `paddockd key list`")
}
