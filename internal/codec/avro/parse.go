package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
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
	// anyNames takes names that the specification forbids. Older registries did, and keep them.
	anyNames bool
	named    map[string]*Schema
	origin   map[*Schema]int
	// awaited holds the types that were used ahead of their definitions, which fill them in.
	awaited map[string]*Schema
	uses    []int
	parsed  int
}

// Parse parses a writer's texts in order and returns the last, which may refer to
// the types of the others.
func Parse(texts ...string) (s *Schema, err error) {
	p := Parser{anyNames: true}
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
	node, err := parseJSON(PlainJSON(text))
	if err != nil {
		return nil, nil, fmt.Errorf("the Avro schema is not JSON: %w", err)
	}
	if p.named == nil {
		p.named, p.origin = map[string]*Schema{}, map[*Schema]int{}
	}
	p.uses = nil
	p.awaited = map[string]*Schema{}
	s, err = p.parse(node, "", 0)
	if err == nil && len(p.awaited) > 0 {
		err = fmt.Errorf("unknown type %q: define it, or give it as a reference", slices.Min(slices.Collect(maps.Keys(p.awaited))))
	}
	if err != nil {
		return nil, nil, fmt.Errorf("invalid Avro schema: %w", err)
	}
	p.parsed++
	return s, p.uses, nil
}

// stringOrComment matches strings too, so that a "//" within one is passed over.
var stringOrComment = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"|//[^\r\n]*|/\*.*?\*/`)

// PlainJSON removes what Java's parser takes in an .avsc file, though JSON does
// not: comments and a byte order mark. Any other text stays as it is.
func PlainJSON(text string) string {
	return stringOrComment.ReplaceAllStringFunc(strings.TrimPrefix(text, "\ufeff"), func(match string) string {
		if match[0] == '"' {
			return match
		}
		return " "
	})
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
		return p.await(qualify(name, namespace)), nil
	}
	if from := p.origin[s]; from != p.parsed && !slices.Contains(p.uses, from) {
		p.uses = append(p.uses, from)
	}
	return s, nil
}

// await returns the schema that a later definition of the name fills in.
func (p *Parser) await(fullName string) *Schema {
	if p.awaited[fullName] == nil {
		p.awaited[fullName] = &Schema{Name: fullName}
	}
	return p.awaited[fullName]
}

func (p *Parser) isValidName(name string) bool {
	return p.anyNames && name != "" || validName.MatchString(name)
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
	case Record, "error", Enum, Fixed:
		return p.define(s.Kind, node, namespace, depth)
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

// define parses a named type. Like Java, it takes a second definition that equals the first.
func (p *Parser) define(kind Kind, node map[string]any, namespace string, depth int) (*Schema, error) {
	name, _ := node["name"].(string)
	if own, ok := node["namespace"].(string); ok {
		namespace = own
	}
	fullName := qualify(name, namespace)
	if _, ok := wholeNumber(node["size"]); kind == Fixed && !ok {
		return nil, errors.New(`a fixed needs a "size" that is a whole number`)
	}
	if !p.isValidName(shortName(fullName)) || isPrimitive(fullName) {
		return nil, fmt.Errorf("%q is not a valid name for a %s", name, kind)
	}
	s := p.await(fullName)
	delete(p.awaited, fullName)
	s.Kind = kind
	for _, alias := range stringList(node["aliases"]) {
		s.Aliases = append(s.Aliases, qualify(alias, namespaceOf(fullName)))
	}
	first := p.named[fullName]
	if first == nil {
		p.named[fullName] = s
		p.origin[s] = p.parsed
	}
	if err := p.body(s, node, depth); err != nil {
		return nil, err
	}
	parseLogical(s, node)
	if first == nil {
		return s, nil
	}
	if !sameDefinition(first, s) {
		return nil, fmt.Errorf("%s is defined twice, in different ways", fullName)
	}
	return first, nil
}

func (p *Parser) body(s *Schema, node map[string]any, depth int) error {
	switch s.Kind {
	case Enum:
		return p.symbols(s, node)
	case Fixed:
		s.Size, _ = wholeNumber(node["size"])
		s.takesNoBytes = s.Size == 0
		return nil
	}
	s.Kind = Record
	return p.fields(s, node, depth)
}

// sameDefinition compares two definitions one level deep: the named types within them are shared.
func sameDefinition(a, b *Schema) bool {
	same := func(a, b *Schema) bool { return a == b || a != nil && b != nil && a.Name == "" && sameDefinition(a, b) }
	return a.String() == b.String() && a.stated == b.stated && slices.Equal(a.Symbols, b.Symbols) &&
		same(a.Elem, b.Elem) && slices.EqualFunc(a.Branches, b.Branches, same) &&
		slices.EqualFunc(a.Fields, b.Fields, func(a, b *Field) bool { return a.Name == b.Name && same(a.Schema, b.Schema) })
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
		if !p.isValidName(name) || seen[name] {
			return fmt.Errorf("%s has an invalid or repeated field name %q", s, name)
		}
		seen[name] = true
		schema, err := p.parse(object["type"], namespaceOf(s.Name), depth+1)
		if err != nil {
			return inField(name, err)
		}
		parseMisplaced(schema, object)
		field := &Field{Name: name, Schema: schema, Aliases: stringList(object["aliases"])}
		field.defaultJSON, field.HasDefault = object["default"]
		s.Fields = append(s.Fields, field)
		takesNoBytes = takesNoBytes && schema.takesNoBytes
	}
	s.takesNoBytes = takesNoBytes
	return nil
}

func (p *Parser) symbols(s *Schema, node map[string]any) error {
	list, ok := node["symbols"].([]any)
	s.Symbols = stringList(list)
	if !ok || len(s.Symbols) != len(list) {
		return fmt.Errorf(`%s needs a list of "symbols"`, s)
	}
	seen := map[string]bool{}
	for _, symbol := range s.Symbols {
		if !p.isValidName(symbol) || seen[symbol] {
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

// parseMisplaced takes a logical type that stands on a field, where it belongs on the field's type.
func parseMisplaced(s *Schema, field map[string]any) {
	if sole := s.SoleBranch(); sole >= 0 {
		s = s.Branches[sole]
	}
	if s.Name == "" && s.unparsed == nil { // Other fields share a named type.
		parseStated(s, field)
	}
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
	parseStated(s, node)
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
