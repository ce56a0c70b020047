package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var validName = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

// Parser parses schemas that may use the named types of those it parsed before.
// The zero value is ready.
type Parser struct {
	named  map[string]*Schema
	origin map[*Schema]int
	uses   []int
	parsed int
}

// Parse parses the texts in order and returns the last, which may refer to the
// types of the others.
func Parse(texts ...string) (s *Schema, err error) {
	var p Parser
	for _, text := range texts {
		s, _, err = p.Parse(text)
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Parse parses one schema. uses lists the earlier calls, counted from zero,
// whose types it names. Defaults are left to [CheckDefaults], since a writer's
// are never used.
func (p *Parser) Parse(text string) (s *Schema, uses []int, err error) {
	if len(text) > MaxSchemaSize {
		return nil, nil, fmt.Errorf("the Avro schema has %d bytes, over the limit of %d", len(text), MaxSchemaSize)
	}
	node, err := parseJSON(text)
	if err != nil {
		return nil, nil, fmt.Errorf("the Avro schema is not JSON: %w", err)
	}
	if p.named == nil {
		p.named, p.origin = map[string]*Schema{}, map[*Schema]int{}
	}
	p.uses = nil
	s, err = p.parse(node, "", 0)
	if err != nil {
		return nil, nil, fmt.Errorf("invalid Avro schema: %w", err)
	}
	p.parsed++
	return s, p.uses, nil
}

// parseJSON keeps numbers as text, since a long default does not fit a float64.
func parseJSON(text string) (any, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var node any
	if err := decoder.Decode(&node); err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the first value")
	}
	return node, nil
}

func isPrimitive(name string) bool {
	return slices.Contains([]Kind{Null, Boolean, Int, Long, Float, Double, Bytes, String}, Kind(name))
}

func (p *Parser) parse(node any, namespace string, depth int) (*Schema, error) {
	if depth > MaxDepth {
		return nil, fmt.Errorf("types nest deeper than the limit of %d", MaxDepth)
	}
	switch node := node.(type) {
	case string:
		return p.byName(node, namespace)
	case []any:
		return p.union(node, namespace, depth)
	case map[string]any:
		return p.object(node, namespace, depth)
	}
	return nil, fmt.Errorf("a type is a name, an object or a list, not %v", node)
}

func (p *Parser) byName(name, namespace string) (*Schema, error) {
	if isPrimitive(name) {
		return &Schema{Kind: Kind(name), takesNoBytes: Kind(name) == Null}, nil
	}
	s := p.named[qualify(name, namespace)]
	if s == nil {
		s = p.named[name]
	}
	if s == nil {
		return nil, fmt.Errorf("unknown type %q: define it before its first use, or give it as a reference", name)
	}
	if from := p.origin[s]; from != p.parsed && !slices.Contains(p.uses, from) {
		p.uses = append(p.uses, from)
	}
	return s, nil
}

func qualify(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func namespaceOf(name string) string { return name[:max(0, strings.LastIndexByte(name, '.'))] }

func (p *Parser) union(nodes []any, namespace string, depth int) (*Schema, error) {
	s := &Schema{Kind: Union}
	seen := map[string]bool{}
	for _, node := range nodes {
		branch, err := p.parse(node, namespace, depth+1)
		switch {
		case err != nil:
			return nil, err
		case branch.Kind == Union:
			return nil, errors.New("a union holds another union")
		case seen[branch.Label()]:
			return nil, fmt.Errorf("a union holds %s twice", branch.Label())
		}
		seen[branch.Label()] = true
		s.Branches = append(s.Branches, branch)
	}
	return s, nil
}

func (p *Parser) object(node map[string]any, namespace string, depth int) (s *Schema, err error) {
	kind, ok := node["type"].(string)
	if !ok {
		return nil, errors.New(`a type's object needs a "type" that is a name`)
	}
	s = &Schema{Kind: Kind(kind)}
	switch s.Kind {
	case Array:
		s.Elem, err = p.parse(node["items"], namespace, depth+1)
	case Map:
		s.Elem, err = p.parse(node["values"], namespace, depth+1)
	case Record, "error":
		s.Kind = Record
		err = p.define(s, node, namespace)
		if err == nil {
			err = p.fields(s, node, depth)
		}
	case Enum:
		err = p.define(s, node, namespace)
		if err == nil {
			err = parseSymbols(s, node)
		}
	case Fixed:
		s.Size, ok = wholeNumber(node["size"])
		if !ok {
			return nil, errors.New(`a fixed needs a "size" that is a whole number`)
		}
		s.takesNoBytes = s.Size == 0
		err = p.define(s, node, namespace)
	default:
		if !isPrimitive(kind) {
			return p.byName(kind, namespace)
		}
		s.takesNoBytes = s.Kind == Null
	}
	if err != nil {
		return nil, err
	}
	parseLogical(s, node)
	return s, nil
}

func (p *Parser) define(s *Schema, node map[string]any, namespace string) error {
	name, _ := node["name"].(string)
	if own, ok := node["namespace"].(string); ok {
		namespace = own
	}
	s.Name = qualify(name, namespace)
	if !validName.MatchString(shortName(s.Name)) || isPrimitive(s.Name) {
		return fmt.Errorf("%q is not a valid name for a %s", name, s.Kind)
	}
	if p.named[s.Name] != nil {
		return fmt.Errorf("%s is defined twice", s.Name)
	}
	for _, alias := range stringList(node["aliases"]) {
		s.Aliases = append(s.Aliases, qualify(alias, namespaceOf(s.Name)))
	}
	p.named[s.Name] = s
	p.origin[s] = p.parsed
	return nil
}

func (p *Parser) fields(s *Schema, node map[string]any, depth int) error {
	list, ok := node["fields"].([]any)
	if !ok {
		return fmt.Errorf(`%s needs a list of "fields"`, s)
	}
	seen := map[string]bool{}
	takesNoBytes := true
	for _, item := range list {
		object, _ := item.(map[string]any)
		name, _ := object["name"].(string)
		if !validName.MatchString(name) || seen[name] {
			return fmt.Errorf("%s has an invalid or repeated field name %q", s, name)
		}
		seen[name] = true
		schema, err := p.parse(object["type"], namespaceOf(s.Name), depth+1)
		if err != nil {
			return inField(name, err)
		}
		field := &Field{Name: name, Schema: schema, Aliases: stringList(object["aliases"])}
		field.defaultJSON, field.HasDefault = object["default"]
		s.Fields = append(s.Fields, field)
		takesNoBytes = takesNoBytes && schema.takesNoBytes
	}
	s.takesNoBytes = takesNoBytes
	return nil
}

func parseSymbols(s *Schema, node map[string]any) error {
	list, ok := node["symbols"].([]any)
	s.Symbols = stringList(list)
	if !ok || len(s.Symbols) != len(list) {
		return fmt.Errorf(`%s needs a list of "symbols"`, s)
	}
	seen := map[string]bool{}
	for _, symbol := range s.Symbols {
		if !validName.MatchString(symbol) || seen[symbol] {
			return fmt.Errorf("%s has an invalid or repeated symbol %q", s, symbol)
		}
		seen[symbol] = true
	}
	s.DefaultSymbol, ok = node["default"].(string)
	if ok && !seen[s.DefaultSymbol] {
		return fmt.Errorf("the default %q of %s is not one of its symbols", s.DefaultSymbol, s)
	}
	return nil
}

// parseLogical ignores an unknown or invalid logical type, as the specification asks.
func parseLogical(s *Schema, node map[string]any) {
	name, _ := node["logicalType"].(string)
	valid := false
	switch name {
	case "decimal":
		precision, _ := wholeNumber(node["precision"])
		scale, ok := wholeNumber(node["scale"])
		fits := s.Kind == Bytes || s.Kind == Fixed && float64(precision) <= math.Log10(2)*(8*float64(s.Size)-1)
		valid = fits && precision > 0 && scale <= precision && (ok || node["scale"] == nil)
		if valid {
			s.Precision = precision
			s.Scale = scale
		}
	case "big-decimal":
		valid = s.Kind == Bytes
	case "uuid":
		valid = s.Kind == String || s.Kind == Fixed && s.Size == 16
	case "duration":
		valid = s.Kind == Fixed && s.Size == 12
	case "date", "time-millis":
		valid = s.Kind == Int
	case "time-micros", "timestamp-millis", "timestamp-micros", "timestamp-nanos",
		"local-timestamp-millis", "local-timestamp-micros", "local-timestamp-nanos":
		valid = s.Kind == Long
	}
	if valid {
		s.Logical = name
	}
}

func wholeNumber(node any) (int, bool) {
	text, _ := node.(json.Number)
	n, err := strconv.ParseUint(string(text), 10, 31)
	if err != nil {
		return 0, false
	}
	return int(n), true
}

func stringList(node any) (texts []string) {
	list, _ := node.([]any)
	for _, item := range list {
		if text, ok := item.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}
