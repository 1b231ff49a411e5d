package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

// Store is the folder of all logs. Each run has one log, kept in numbered parts
// named START_PROJECT_NAME.PART.jsonl. A part starts with a line that gives the
// format's version, and has one event on each line after it.
type Store struct {
	Dir string
	// PartSize bounds a part, TotalSize all logs together, and Logs their number.
	PartSize, TotalSize int64
	Logs                int
}

// StoreOf returns a user's Store.
func StoreOf(env userenv.Env) Store {
	return Store{Dir: filepath.Join(env.StateDir(), "log"), PartSize: 4 << 20, TotalSize: 128 << 20, Logs: 500}
}

// Log names one run's log.
type Log struct {
	Sandbox string
	Started time.Time

	project string
	stem    string
	parts   []int
}

const (
	partSuffix = ".jsonl"
	stemFields = 3
)

func partPath(stem string, part int) string { return stem + "." + strconv.Itoa(part) + partSuffix }

func (s Store) stem(started time.Time, project, sandbox string) string {
	return filepath.Join(s.Dir, fmt.Sprintf("%d_%s_%s", started.UnixNano(), fsutil.Key(project), url.PathEscape(sandbox)))
}

// Of reports whether the run was in this project.
func (l Log) Of(project string) bool { return l.project == fsutil.Key(project) }

// Running reports whether the log is still being written.
func (l Log) Running() bool {
	first, err := os.Open(partPath(l.stem, 0))
	if err != nil {
		return false
	}
	defer first.Close()
	return errors.Is(tryShare(first), errWriting)
}

// List returns all logs, the oldest first.
func (s Store) List() ([]Log, error) {
	entries, err := os.ReadDir(s.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var logs []Log
	for _, entry := range entries {
		log, part, ok := s.parse(entry.Name())
		if !ok {
			continue
		}
		// Names are sorted, so the parts of a log lie together.
		if len(logs) == 0 || logs[len(logs)-1].stem != log.stem {
			logs = append(logs, log)
		}
		last := &logs[len(logs)-1]
		last.parts = append(last.parts, part)
		slices.Sort(last.parts)
	}
	return logs, nil
}

func (s Store) parse(file string) (Log, int, bool) {
	name, ok := strings.CutSuffix(file, partSuffix)
	number := filepath.Ext(name)
	name = strings.TrimSuffix(name, number)
	fields := strings.SplitN(name, "_", stemFields)
	if !ok || len(fields) != stemFields {
		return Log{}, 0, false
	}
	part, partErr := strconv.Atoi(strings.TrimPrefix(number, "."))
	started, timeErr := strconv.ParseInt(fields[0], 10, 64)
	sandbox, nameErr := url.PathUnescape(fields[2])
	log := Log{Sandbox: sandbox, Started: time.Unix(0, started), project: fields[1], stem: filepath.Join(s.Dir, name)}
	return log, part, errors.Join(partErr, timeErr, nameErr) == nil
}

// Size returns the bytes that the log takes.
func (l Log) Size() int64 {
	var size int64
	for _, part := range l.parts {
		if info, err := os.Stat(partPath(l.stem, part)); err == nil {
			size += info.Size()
		}
	}
	return size
}

// Remove deletes the log.
func (l Log) Remove() error {
	for _, part := range slices.Backward(l.parts) {
		if err := os.Remove(partPath(l.stem, part)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Prune removes the oldest logs of ended runs until the rest are within bounds.
func (s Store) Prune() error {
	logs, err := s.List()
	var total int64
	for age := range logs {
		log := logs[len(logs)-1-age]
		total += log.Size()
		if (total > s.TotalSize || age >= s.Logs) && !log.Running() {
			err = errors.Join(err, log.Remove())
		}
	}
	return err
}
