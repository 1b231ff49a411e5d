package hosting

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/formatter"
	"github.com/vektah/gqlparser/v2/parser"

	"paddock/internal/gateway/intercept"
)

// GitHub's graph leads from any repository to its owner, and on to all else. So
// a query must start at a connected repository, and may go only along fields that
// are known to stay in it. Any other field leads out, where only names can be read.
const (
	// staysIn are the fields whose value belongs to the same repository.
	staysIn = " nodes edges node pageInfo issue issues issueOrPullRequest pullRequest pullRequests comments commentEdge " +
		"labels label milestone milestones reviews latestReviews latestOpinionatedReviews reviewRequests reviewThreads pullRequestReview " +
		"commits commit mergeCommit potentialMergeCommit files statusCheckRollup contexts checkSuite workflowRun workflow " +
		"checkRunCountsByState statusContextCountsByState autoMergeRequest reactionGroups baseRef ref refs defaultBranchRef " +
		"branchProtectionRule target object entries history releases release latestRelease releaseAssets issueTemplates " +
		"pullRequestTemplates languages primaryLanguage licenseInfo repositoryTopics topic codeOfConduct contactLinks fundingLinks " +
		"issueType subIssuesSummary "
	// leadsOn are the fields that may be followed once outside. None lists an owner's
	// repositories, and with no argument none can pick one.
	leadsOn = " nodes edges node pageInfo owner user organization repository defaultBranchRef requestedReviewer project column status fieldValueByName "
	// names are what may be read outside.
	names = " __typename id databaseId login name email slug combinedSlug nameWithOwner url sshUrl number title state color description " +
		"totalCount hasNextPage endCursor viewerPermission isPrivate hasIssuesEnabled hasWikiEnabled mergeCommitAllowed " +
		"rebaseMergeAllowed squashMergeAllowed optionId resourcePath aheadBy behindBy "

	maxTokens = 20000
	// maxRoots bounds the questions that one request makes paddock ask.
	maxRoots = 16
)

// subjectOf returns the input that names what a mutation changes, or "".
func subjectOf(mutation string) string {
	switch mutation {
	case "createPullRequest", "createIssue":
		return "repositoryId"
	case "updatePullRequest", "closePullRequest", "reopenPullRequest", "mergePullRequest", "markPullRequestReadyForReview",
		"convertPullRequestToDraft", "addPullRequestReview", "requestReviews", "requestReviewsByLogin", "updatePullRequestBranch",
		"enablePullRequestAutoMerge", "disablePullRequestAutoMerge":
		return "pullRequestId"
	case "closeIssue", "reopenIssue":
		return "issueId"
	case "updateIssue", "updateIssueComment":
		return "id"
	case "addComment":
		return "subjectId"
	case "addLabelsToLabelable", "removeLabelsFromLabelable":
		return "labelableId"
	case "replaceActorsForAssignable", "addAssigneesToAssignable", "removeAssigneesFromAssignable":
		return "assignableId"
	}
	return ""
}

func listed(list, name string) bool { return strings.Contains(list, " "+name+" ") }

type graphQLBody struct {
	Query     string         `json:"query"`
	Variables map[string]any `json:"variables,omitempty"`
}

// graphQL judges one request.
type graphQL struct {
	*Connection
	request   intercept.Request
	path      string
	variables map[string]any
	fragments ast.FragmentDefinitionList
	// seen has the fragments that were judged, inside and outside.
	seen map[visit]bool
}

type visit struct {
	fragment string
	inside   bool
}

func (c *Connection) scopeGraphQL(r intercept.Request, path string) error {
	data, err := r.Body()
	if err != nil {
		return err
	}
	var body graphQLBody
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if decoder.Decode(&body) != nil {
		return errors.New("its body is not one GraphQL request")
	}
	doc, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: body.Query}, maxTokens)
	if err != nil || len(doc.Operations) != 1 || len(doc.Operations[0].SelectionSet) > maxRoots {
		return c.beyond("its query is not one operation that paddock can read")
	}
	g := &graphQL{Connection: c, request: r, path: path, variables: body.Variables, fragments: doc.Fragments, seen: map[visit]bool{}}
	for _, selection := range doc.Operations[0].SelectionSet {
		root, ok := selection.(*ast.Field)
		if !ok {
			return c.beyond("its query starts with a fragment")
		}
		if err := g.root(doc.Operations[0].Operation, root); err != nil {
			return err
		}
	}
	// Written anew, it has nothing that the server could read in another way.
	var query strings.Builder
	formatter.NewFormatter(&query, formatter.WithIndent("")).FormatQueryDocument(doc)
	body.Query = query.String()
	if data, err = json.Marshal(body); err == nil {
		r.SetJSON(data)
	}
	return err
}

func (g *graphQL) root(operation ast.Operation, field *ast.Field) (err error) {
	switch name := field.Name; {
	case operation == ast.Mutation && subjectOf(name) != "":
		err = g.owns(g.argument(field, "input", subjectOf(name)), false)
	case operation != ast.Query:
		return g.beyond(fmt.Sprintf("the %s %.60s is not one that paddock can hold to a repository", operation, name))
	case name == "__type" || name == "__schema" || name == "__typename" || name == "rateLimit":
		return nil
	case name == "viewer" || name == "user" || name == "organization":
		return g.walk(field.SelectionSet, false)
	case name == "repository":
		err = g.readable(g.argument(field, "owner"), g.argument(field, "name"))
	case name == "node":
		err = g.owns(g.argument(field, "id"), true)
	case name == "search":
		err = g.searches(g.argument(field, "query"), field)
	default:
		return g.beyond(fmt.Sprintf("the query %.60s is not about one repository", name))
	}
	if err != nil {
		return err
	}
	return g.walk(field.SelectionSet, true)
}

// argument returns the text that an argument, or a member of it, has; or "" if
// that is in any doubt.
func (g *graphQL) argument(field *ast.Field, path ...string) string {
	var children ast.ChildValueList
	for _, argument := range field.Arguments {
		children = append(children, &ast.ChildValue{Name: argument.Name, Value: argument.Value})
	}
	for i, name := range path {
		var value *ast.Value
		for _, child := range children {
			if child.Name == name && value != nil {
				return ""
			} else if child.Name == name {
				value = child.Value
			}
		}
		switch {
		case value == nil:
			return ""
		case value.Kind == ast.Variable:
			given := g.variables[value.Raw]
			for _, member := range path[i+1:] {
				object, _ := given.(map[string]any)
				given = object[member]
			}
			text, _ := given.(string)
			return text
		case i == len(path)-1 && (value.Kind == ast.StringValue || value.Kind == ast.EnumValue):
			return value.Raw
		}
		children = value.Children
	}
	return ""
}

type repositoryFacts struct {
	NameWithOwner string
	IsPrivate     *bool
}

func (f repositoryFacts) public() bool { return f.IsPrivate != nil && !*f.IsPrivate }

// readable admits a public repository too, since GraphQL has no anonymous use.
func (g *graphQL) readable(owner, name string) error {
	refusal := g.covers(owner + "/" + name)
	if refusal == nil || !isWord(owner) || !isWord(name) {
		return refusal
	}
	var found struct{ Repository repositoryFacts }
	const query = `query PaddockRepository($owner: String!, $name: String!) { repository(owner: $owner, name: $name) { isPrivate } }`
	if g.ask(query, map[string]any{"owner": owner, "name": name}, &found) == nil && found.Repository.public() {
		return nil
	}
	return refusal
}

// owns asks the server whose an id is: its form is not promised.
func (g *graphQL) owns(id string, orPublic bool) error {
	const query = `query PaddockOwner($id: ID!) { node(id: $id) { ...Facts ... on Issue { repository { ...Facts } } ` +
		`... on PullRequest { repository { ...Facts } } ... on IssueComment { repository { ...Facts } } } } ` +
		`fragment Facts on Repository { nameWithOwner isPrivate }`
	if id == "" {
		return g.beyond("it does not plainly say what it is about")
	}
	var found struct {
		Node struct {
			repositoryFacts
			Repository *repositoryFacts
		}
	}
	if err := g.ask(query, map[string]any{"id": id}, &found); err != nil {
		return err
	}
	facts := found.Node.repositoryFacts
	if found.Node.Repository != nil {
		facts = *found.Node.Repository
	}
	if orPublic && facts.public() {
		return nil
	}
	return g.coversLearnt(facts.NameWithOwner)
}

func (g *graphQL) ask(query string, variables map[string]any, data any) error {
	body, err := json.Marshal(graphQLBody{query, variables})
	if err != nil {
		return err
	}
	return ask(g.request, http.MethodPost, g.path, body, &struct{ Data any }{data})
}

// plainPhrase finds quoted words that can hold no qualifier, however quotes are paired.
var plainPhrase = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([ :])"\w[\w ./-]*" `) })

// searches admits a search of one repository's issues, with nothing in it that
// could widen that or undo it.
func (g *graphQL) searches(query string, field *ast.Field) error {
	refusal := g.beyond("its search is not plainly held to one repository")
	query = plainPhrase().ReplaceAllString(strings.ReplaceAll(" "+query+" ", " ", "  "), "${1}phrase ")
	if strings.ContainsAny(query, `"'\`) || strings.Count(strings.ToLower(query), "repo:") != 1 {
		return refusal
	}
	repository := ""
	for word := range strings.FieldsFuncSeq(strings.ToLower(query), func(r rune) bool { return r == ' ' }) {
		qualifier, value, _ := strings.Cut(word, ":")
		switch odd := strings.ContainsFunc(word, func(r rune) bool { return r < ' ' || r > '~' || r == '(' || r == ')' }); {
		case word == "(" || word == ")":
		case odd || word == "-" || listed(" or not org user owner enterprise ", qualifier):
			return refusal
		case qualifier == "repo":
			repository = value
		}
	}
	owner, name, ok := strings.Cut(repository, "/")
	if !ok || g.argument(field, "type") == "USER" {
		return refusal
	}
	return g.readable(owner, name)
}

func (g *graphQL) walk(set ast.SelectionSet, inside bool) error {
	for _, selection := range set {
		var err error
		switch s := selection.(type) {
		case *ast.InlineFragment:
			err = g.walk(s.SelectionSet, inside)
		case *ast.FragmentSpread:
			err = g.spread(s.Name, inside)
		case *ast.Field:
			switch leaf := len(s.SelectionSet) == 0; {
			case inside && s.Name != "tempCloneToken":
				err = g.walk(s.SelectionSet, listed(staysIn, s.Name))
			case leaf && listed(names, s.Name), !leaf && listed(leadsOn, s.Name) && (len(s.Arguments) == 0 || s.Name == "fieldValueByName"):
				err = g.walk(s.SelectionSet, false)
			default:
				err = g.beyond(fmt.Sprintf("the field %.60s reaches beyond the repository", s.Name))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *graphQL) spread(name string, inside bool) error {
	if g.seen[visit{name, inside}] {
		return nil
	}
	g.seen[visit{name, inside}] = true
	for _, fragment := range g.fragments {
		if fragment.Name == name {
			if err := g.walk(fragment.SelectionSet, inside); err != nil {
				return err
			}
		}
	}
	return nil
}
