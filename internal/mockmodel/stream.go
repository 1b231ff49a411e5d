package mockmodel

import (
	"encoding/json"
	"fmt"
	"net/http"
)

type object = map[string]any

// apis are told apart by the last word of a request's path.
var apis = map[string]func(stream, reply){
	"messages": messages, "completions": completions, "responses": responses, "streamGenerateContent": generate,
}

// stream writes server-sent events.
type stream struct{ w http.ResponseWriter }

// event sends fields, under a name unless that is empty.
func (s stream) event(name string, fields object) {
	if name != "" {
		fields["type"] = name
		fmt.Fprintf(s.w, "event: %s\n", name)
	}
	data, _ := json.Marshal(fields)
	fmt.Fprintf(s.w, "data: %s\n\n", data)
	_ = http.NewResponseController(s.w).Flush()
}

// messages speaks Anthropic's API.
func messages(s stream, r reply) {
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": Closing}, "end_turn"
	if r.tool != "" {
		block = object{"type": "tool_use", "id": r.id, "name": r.tool, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": r.arguments}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	s.event("message_start", object{"message": object{
		"id": "msg_" + r.id, "type": "message", "role": "assistant", "model": "mock", "content": []any{}, "usage": usage,
	}})
	s.event("content_block_start", object{"index": 0, "content_block": block})
	s.event("content_block_delta", object{"index": 0, "delta": delta})
	s.event("content_block_stop", object{"index": 0})
	s.event("message_delta", object{"delta": object{"stop_reason": stop}, "usage": usage})
	s.event("message_stop", object{})
}

// completions speaks OpenAI's Chat Completions.
func completions(s stream, r reply) {
	delta, stop := object{"role": "assistant", "content": Closing}, "stop"
	if r.tool != "" {
		call := object{"index": 0, "id": r.id, "type": "function", "function": object{"name": r.tool, "arguments": r.arguments}}
		delta, stop = object{"role": "assistant", "tool_calls": []any{call}}, "tool_calls"
	}
	for _, choice := range []object{{"index": 0, "delta": delta}, {"index": 0, "delta": object{}, "finish_reason": stop}} {
		s.event("", object{"id": "chat_" + r.id, "object": "chat.completion.chunk", "created": 1, "model": "mock", "choices": []any{choice}})
	}
	fmt.Fprint(s.w, "data: [DONE]\n\n")
}

// responses speaks OpenAI's Responses API.
func responses(s stream, r reply) {
	output := object{"type": "message", "id": "msg", "role": "assistant", "content": []any{object{"type": "output_text", "text": Closing}}}
	if r.tool != "" {
		output = object{"type": "function_call", "id": "fc_" + r.id, "call_id": r.id, "name": r.tool, "arguments": r.arguments}
	}
	s.event("response.created", object{"response": object{"id": "resp_" + r.id}})
	s.event("response.output_item.done", object{"output_index": 0, "item": output})
	s.event("response.completed", object{"response": object{
		"id": "resp_" + r.id, "output": []any{output}, "usage": object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
	}})
}

// generate speaks Gemini's API.
func generate(s stream, r reply) {
	part := object{"text": Closing}
	if r.tool != "" {
		part = object{"functionCall": object{"name": r.tool, "args": json.RawMessage(r.arguments)}}
	}
	s.event("", object{"candidates": []any{object{"content": object{"role": "model", "parts": []any{part}}, "finishReason": "STOP"}}})
}
