package shardkit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// LoadConfig reads a YAML file. In a node's name and dsn, ${VAR} stands for an environment variable,
// which must be set; any other $ is plain text. An unknown key is an error.
func LoadConfig(path string) (Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Config{}, fmt.Errorf("%w: %w", ErrInvalidConfig, err)
	}
	cfg, err := parseConfig(data)
	if err != nil {
		return Config{}, fmt.Errorf("%w: %s: %w", ErrInvalidConfig, path, err)
	}
	return cfg, nil
}

func parseConfig(data []byte) (Config, error) {
	var cfg Config
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&cfg); err != nil && !errors.Is(err, io.EOF) {
		return Config{}, rewordYAML(err)
	}
	var tree yaml.Node
	if err := errors.Join(yaml.Unmarshal(data, &tree), checkCounts(&tree)); err != nil {
		return Config{}, err
	}
	var rest any
	if err := decoder.Decode(&rest); rest != nil || err != nil && !errors.Is(err, io.EOF) {
		return Config{}, errors.New("the file goes on after a '---' line; keep it to one YAML document")
	}
	for i := range cfg.Nodes {
		n := &cfg.Nodes[i]
		if err := errors.Join(expand(&n.Name), expand(&n.DSN)); err != nil {
			return Config{}, fmt.Errorf("nodes[%d]: %w", i, err)
		}
		n.DSN = strings.TrimSpace(n.DSN)
	}
	return cfg, cfg.validate()
}

var wholeNumber = regexp.MustCompile(`^([-+]?[1-9]\d*|0)$`)

// checkCounts refuses what YAML would quietly read as another number: 1.6 as 1, and 016 as 14.
func checkCounts(n *yaml.Node) error {
	for i, child := range n.Content {
		isCount := n.Kind == yaml.MappingNode && i%2 == 1 && (n.Content[i-1].Value == "tables" || n.Content[i-1].Value == "max_conns")
		if isCount && child.Kind == yaml.ScalarNode && !wholeNumber.MatchString(child.Value) {
			return fmt.Errorf("line %d: expected a whole number", child.Line)
		}
		if err := checkCounts(child); err != nil {
			return err
		}
	}
	return nil
}

var variable = regexp.MustCompile(`\$\{[A-Za-z_][A-Za-z0-9_]*\}`)

// expand runs after parsing, so that a value's characters cannot be taken for YAML.
func expand(text *string) (err error) {
	if strings.Count(*text, "${") != len(variable.FindAllString(*text, -1)) {
		return errors.New("a '${' is not of the form ${NAME}; defaults and other shell forms are not read")
	}
	*text = variable.ReplaceAllStringFunc(*text, func(reference string) string {
		name := reference[2 : len(reference)-1]
		value, set := os.LookupEnv(name)
		if !set {
			err = errors.Join(err, fmt.Errorf("the environment variable %s is not set", name))
		}
		return value
	})
	return err
}

// yamlWording turns the library's messages into the file's terms. It drops every quoted value, and
// keys that are more than a word, as either may be a misplaced DSN with its password.
var yamlWording = []struct {
	from *regexp.Regexp
	to   string
}{
	{regexp.MustCompile(`^yaml: (unmarshal errors:\n  )?`), ""},
	{regexp.MustCompile("(?s) `.*?` (into|as a) "), " $1 "},
	{regexp.MustCompile(`field [^\n]*[:@][^\n]* not found in type`), "field (not shown; is a space missing after a colon?) not found in type"},
	{regexp.MustCompile(`(mapping key|anchor) ["'][^\n]*[:@][^\n]*["']`), "$1"},
	{regexp.MustCompile(`(invalid map key).*`), "$1"},
	{regexp.MustCompile(`field (.*) not found in type shardkit\.Config`), "unknown key $1; the keys are nodes, tables and types"},
	{regexp.MustCompile(`field (.*) not found in type shardkit\.NodeConfig`), "unknown key $1; a node has name, dsn and max_conns"},
	{regexp.MustCompile(`field (.*) not found in type shardkit\.TypeConfig`), "unknown key $1; a type has tables"},
	{regexp.MustCompile(`cannot unmarshal \S+ into int`), "expected a whole number, without quotes"},
	{regexp.MustCompile(`found character that cannot start any token`), "a line is indented with a tab, or a value starts with '@', '%' or a backquote"},
	{regexp.MustCompile(`mapping values are not allowed in this context`), "check the indentation, and that a plain space follows each key's colon here and above"},
	{regexp.MustCompile(`cannot unmarshal \S+ into \[\]\S+`), "expected a list of nodes, each starting with '- name:'"},
	{regexp.MustCompile(`cannot unmarshal \S+ into string`), "expected text"},
	{regexp.MustCompile(`cannot unmarshal \S+ into \S+`), "expected 'key: value' lines"},
	{regexp.MustCompile(`\n  `), "; "},
}

func rewordYAML(err error) error {
	message := err.Error()
	for _, w := range yamlWording {
		message = w.from.ReplaceAllString(message, w.to)
	}
	return errors.New(message)
}
