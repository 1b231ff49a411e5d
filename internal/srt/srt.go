// Package srt stands in for Anthropic's sandbox runtime: its command line, its
// settings file, its defaults and its exit codes, over a paddock sandbox.
//
// A setting that cannot be carried out stops the start. docs/srt.md lists where
// the two differ.
package srt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

// Version is the release of srt whose behaviour this follows.
const Version = "0.0.84"

// Failure is srt's exit code for whatever goes wrong outside the command.
const Failure = 1

// Run does what srt would with these arguments, and returns the exit code.
// report is given each error, from any goroutine.
func Run(args []string, stdout io.Writer, report func(error)) int {
	code, err := run(args, stdout, report)
	if err != nil {
		report(err)
		return Failure
	}
	return code
}

func run(args []string, stdout io.Writer, report func(error)) (int, error) {
	a, err := parseArguments(args)
	switch {
	case err != nil:
		return 0, err
	case a.version:
		_, err = fmt.Fprintln(stdout, Version)
		return 0, err
	case a.help:
		_, err = io.WriteString(stdout, usage)
		return 0, err
	}
	// Before any file is opened, which could be given this number.
	control, err := openControl(a.controlFD)
	if err != nil {
		return 0, err
	}
	env, err := userenv.Current()
	if err != nil {
		return 0, err
	}
	settings, err := loadSettings(env, a.settings)
	if err != nil {
		return 0, err
	}
	script, err := a.script()
	if err != nil {
		return 0, err
	}
	options := settings.options(env)
	options.Command, options.Stderr = []string{"bash", "-c", script}, os.Stderr
	options.Quiet = !a.debug && env.Get("SRT_DEBUG") == ""
	if control == nil {
		return sandbox.Run(context.Background(), options)
	}
	return runControlled(options, updates{control, settings, report})
}

// runControlled runs the command while new settings arrive.
func runControlled(options sandbox.Options, u updates) (int, error) {
	ctx, end := context.WithCancelCause(context.Background())
	defer end(nil)
	s, err := sandbox.Start(ctx, options)
	if err != nil {
		return 0, err
	}
	go func() {
		if err := u.follow(s); err != nil {
			end(fault.Wrap(err, "the control descriptor failed before it delivered any settings", "give srt the reading end of a pipe"))
		}
	}()
	code, err := s.Run()
	return code, errors.Join(err, s.Close())
}
