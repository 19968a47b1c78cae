package config

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// sources reads what a configuration is made of, and remembers the files so that a change to any can be noticed.
type sources struct {
	// folder is where relative paths start.
	folder string
	files  fileStates
}

// fileStates has a digest of each file's content, which is zero for one that cannot be read.
type fileStates map[string][sha256.Size]byte

func (s *sources) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(s.folder, path)
}

func (s *sources) read(path string) ([]byte, error) {
	path = s.absolute(path)
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // a pipe can be read only once, so it is not watched
		return os.ReadFile(path)
	}
	return s.files.read(path)
}

func (f fileStates) read(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	f[path] = [sha256.Size]byte{}
	if err == nil {
		f[path] = sha256.Sum256(content)
	}
	return content, err
}

// now returns the states that the same files have at present.
func (f fileStates) now() fileStates {
	present := fileStates{}
	for path := range f {
		_, _ = present.read(path) // a failure is a state too
	}
	return present
}

var (
	reference    = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// expand replaces each ${NAME} and ${file:PATH} in a value, and each $${ by ${. What it puts in is not looked at again.
func (s *sources) expand(value string) (_ string, failure error) {
	expanded := reference.ReplaceAllStringFunc(value, func(match string) string {
		text, err := s.lookUp(match)
		failure = cmp.Or(failure, err)
		return text
	})
	return expanded, failure
}

func (s *sources) lookUp(match string) (string, error) {
	name, closed := strings.CutSuffix(strings.TrimPrefix(match, "${"), "}")
	path, isFile := strings.CutPrefix(name, "file:")
	switch {
	case match == "$${":
		return "${", nil
	case closed && isFile:
		return s.contentOf(path)
	case !closed || !variableName.MatchString(name):
		return "", errors.New("has a ${ that starts neither ${NAME} nor ${file:PATH}. Write a literal one as $${")
	case os.Getenv(name) == "":
		return "", fmt.Errorf("needs the variable %s, which is not set or is empty", name)
	default:
		return os.Getenv(name), nil
	}
}

// contentOf leaves out what editors and echo put around a secret.
func (s *sources) contentOf(path string) (string, error) {
	content, err := s.read(path)
	if err != nil {
		return "", fmt.Errorf("needs a file that cannot be read: %w", err)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return string(bytes.TrimRight(text, "\r\n")), err
}
