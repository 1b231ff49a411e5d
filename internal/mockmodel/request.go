package mockmodel

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// request has the fields of all the APIs.
type request struct {
	Tools    []tool `json:"tools"`
	Messages []item `json:"messages"`
	Input    []item `json:"input"`
	Contents []struct {
		Parts []item `json:"parts"`
	} `json:"contents"`
}

type tool struct {
	Name        string `json:"name"`
	InputSchema schema `json:"input_schema"`
	Parameters  schema `json:"parameters"`
	Function    *tool  `json:"function"`
	// Gemini's tools hold others.
	Declarations []tool `json:"functionDeclarations"`
	JSONSchema   schema `json:"parametersJsonSchema"`
}

type schema struct {
	Properties map[string]struct {
		Type any `json:"type"`
	} `json:"properties"`
}

// item is a message, or a block of one.
type item struct {
	Role     string          `json:"role"`
	Type     string          `json:"type"`
	Content  json.RawMessage `json:"content"`
	Output   json.RawMessage `json:"output"`
	Response json.RawMessage `json:"functionResponse"`
}

// shell finds the tool that runs a command line.
func (r request) shell() (tool, bool) {
	for _, each := range r.Tools {
		if inner, ok := (request{Tools: each.Declarations}).shell(); ok {
			return inner, true
		}
		if each.Function != nil {
			each = *each.Function
		}
		name := strings.TrimPrefix(strings.ToLower(each.Name), "developer__")
		if slices.Contains([]string{"bash", "shell", "shell_command", "exec_command", "run_shell_command"}, name) {
			return each, true
		}
	}
	return tool{}, false
}

// arguments fills in the parameters that the tool declares.
func (t tool) arguments(command string) string {
	declared := t.InputSchema.Properties
	for _, other := range []schema{t.Parameters, t.JSONSchema} {
		if declared == nil {
			declared = other.Properties
		}
	}
	// Codex would report a slow command as still running after ten seconds.
	values := map[string]any{"command": command, "cmd": command, "description": "Run a step", "yield_time_ms": 30_000}
	if declared["command"].Type == "array" {
		values["command"] = []string{"sh", "-c", command}
	}
	maps.DeleteFunc(values, func(name string, _ any) bool { _, ok := declared[name]; return !ok })
	text, _ := json.Marshal(values)
	return string(text)
}

// results lists the tools' results, each as the JSON that the agent sent.
func (r request) results() (results []string) {
	messages := slices.Concat(r.Messages, r.Input)
	for _, content := range r.Contents {
		messages = append(messages, content.Parts...)
	}
	for _, message := range messages {
		var blocks []item
		_ = json.Unmarshal(message.Content, &blocks) // plain text has none
		for _, each := range append(blocks, message) {
			switch {
			case each.Role == "tool" || each.Type == "tool_result":
				results = append(results, string(each.Content))
			case each.Response != nil:
				results = append(results, string(each.Response))
			case each.Type == "function_call_output":
				results = append(results, string(each.Output))
			}
		}
	}
	return results
}
