package remote

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

// progress draws a bar for the bytes that are written to it.
type progress struct {
	// out is nil where nobody watches.
	out   io.Writer
	title string
	// total is zero if it is not known.
	done, total int64
	drawn       time.Time
}

func (v Voice) newProgress(title string, total int64) *progress {
	p := &progress{title: title, total: total}
	if !v.Quiet && term.IsTerminal(int(os.Stderr.Fd())) {
		p.out = os.Stderr
	}
	return p
}

func (p *progress) Write(data []byte) (int, error) {
	const width = 24
	if p.done += int64(len(data)); p.out == nil || time.Since(p.drawn) < 100*time.Millisecond {
		return len(data), nil
	}
	p.drawn = time.Now()
	line := size(p.done)
	if p.total > 0 {
		filled := int(min(width, p.done*width/p.total))
		line = fmt.Sprintf("[%s%s] %s of %s", strings.Repeat("#", filled), strings.Repeat("-", width-filled), line, size(p.total))
	}
	fmt.Fprintf(p.out, "\rpaddock: %s %s\x1b[K", p.title, line)
	return len(data), nil
}

func (p *progress) clear() {
	if !p.drawn.IsZero() {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}

func size(bytes int64) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%d KiB", (bytes+1023)>>10)
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}
