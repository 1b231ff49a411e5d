package forge

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

// object has a value, or a resolver, for each field. Any other field is null.
type (
	object   = map[string]any
	resolver = func(args object) any
)

func (f *Forge) graphQL(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Query     string
		Variables object
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	doc, err := parser.ParseQuery(&ast.Source{Input: body.Query})
	if err != nil || len(doc.Operations) == 0 {
		http.Error(w, `{"message": "Problems parsing the query"}`, http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(object{"data": pick(doc, body.Variables, doc.Operations[0].SelectionSet, f.graph())})
}

func pick(doc *ast.QueryDocument, variables object, set ast.SelectionSet, value any) any {
	if list, ok := value.([]object); ok {
		picked := []any{}
		for _, each := range list {
			picked = append(picked, pick(doc, variables, set, each))
		}
		return picked
	}
	from, ok := value.(object)
	if !ok {
		return value
	}
	picked := object{}
	merge := func(on string, set ast.SelectionSet) {
		if kind, typed := from["__typename"]; !typed || kind == on {
			more, _ := pick(doc, variables, set, from).(object)
			maps.Copy(picked, more)
		}
	}
	for _, selection := range set {
		switch s := selection.(type) {
		case *ast.InlineFragment:
			merge(s.TypeCondition, s.SelectionSet)
		case *ast.FragmentSpread:
			merge(doc.Fragments.ForName(s.Name).TypeCondition, doc.Fragments.ForName(s.Name).SelectionSet)
		case *ast.Field:
			member := from[s.Name]
			if resolve, ok := member.(resolver); ok {
				args := object{}
				for _, argument := range s.Arguments {
					args[argument.Name], _ = argument.Value.Value(variables)
				}
				member = resolve(args)
			}
			picked[s.Alias] = pick(doc, variables, s.SelectionSet, member)
		}
	}
	return picked
}

func connection(nodes ...object) object { return object{"nodes": nodes, "totalCount": len(nodes)} }

// graph gives each repository issue 1 and pull request 2. An id is a kind and a name.
func (f *Forge) graph() object {
	viewer := object{"__typename": "User", "login": "dev", "id": "User:dev"}
	nodes := object{}
	for _, name := range []string{App, Secret, Public} {
		owner, short, _ := strings.Cut(name, "/")
		repo := object{
			"__typename": "Repository", "name": short, "nameWithOwner": name, "isPrivate": name != Public, "description": "about " + name,
			"owner": object{"login": owner}, "defaultBranchRef": object{"name": "main"}, "viewerPermission": "ADMIN", "hasIssuesEnabled": true,
		}
		item := func(kind, path string, number int) object {
			return object{
				"__typename": kind, "id": kind + ":" + name, "number": number, "title": kind + " of " + name, "body": "text", "state": "OPEN",
				"url": fmt.Sprintf("https://%s/%s/%s/%d", f.host, name, path, number), "author": viewer, "repository": repo,
			}
		}
		issue, pull := item("Issue", "issues", 1), item("PullRequest", "pull", 2)
		check := object{"__typename": "StatusContext", "context": "tests", "state": "SUCCESS"}
		commits := connection(object{"commit": object{"oid": "0", "statusCheckRollup": object{"contexts": connection(check)}}})
		maps.Copy(pull, object{"headRefName": "older", "baseRefName": "main", "mergeStateStatus": "CLEAN", "commits": commits})
		maps.Copy(repo, object{
			"id": "Repository:" + name, "issue": issue, "issueOrPullRequest": issue, "pullRequest": pull,
			"issues": connection(issue), "pullRequests": connection(pull),
		})
		nodes["Repository:"+name], nodes["Issue:"+name], nodes["PullRequest:"+name] = repo, issue, pull
	}
	root := object{
		"viewer":     viewer,
		"search":     connection(),
		"node":       func(args object) any { return nodes[fmt.Sprint(args["id"])] },
		"repository": func(args object) any { return nodes[fmt.Sprintf("Repository:%s/%s", args["owner"], args["name"])] },
	}
	for mutation, subject := range map[string]string{
		"createPullRequest": "repositoryId", "createIssue": "repositoryId", "addComment": "subjectId", "closeIssue": "issueId",
		"mergePullRequest": "pullRequestId", "addPullRequestReview": "pullRequestId", "updatePullRequest": "pullRequestId", "createRepository": "name",
	} {
		root[mutation] = func(args object) any {
			input, _ := args["input"].(object)
			_, name, _ := strings.Cut(fmt.Sprint(input[subject]), ":")
			f.did("%s %s", mutation, name)
			return object{"pullRequest": nodes["PullRequest:"+name], "issue": nodes["Issue:"+name]}
		}
	}
	return root
}
