package policy

import "encoding/json"

// Schema returns the JSON Schema of a policy file, for editors.
func Schema() ([]byte, error) {
	root := keyTable().schema()
	root["$schema"] = "http://json-schema.org/draft-07/schema#"
	root["title"] = "paddock policy"
	// Editors built on VS Code's JSON service read these two.
	root["allowComments"], root["allowTrailingCommas"] = true, true
	data, err := json.MarshalIndent(root, "", "  ")
	return append(data, '\n'), err
}

func (s shape) schema() map[string]any {
	names := map[Kind]string{KindObject: "object", KindList: "array", KindString: "string", KindNumber: "number", KindBool: "boolean"}
	out := map[string]any{"type": names[s.kinds[0]]}
	switch {
	case len(s.kinds) > 1:
		out["type"] = []string{names[s.kinds[0]], names[s.kinds[1]]}
	case s.whole:
		out["type"], out["minimum"] = "integer", 1
	case s.choices != nil:
		out["enum"] = s.choices
	case s.kinds[0] == KindList:
		out["items"] = s.each.schema()
	case s.each != nil:
		out["additionalProperties"] = s.each.schema()
	case s.members != nil:
		properties := map[string]any{}
		for _, member := range s.members {
			property := member.schema()
			property["description"] = member.about
			properties[member.name] = property
		}
		out["properties"], out["additionalProperties"] = properties, false
	}
	return out
}
