package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
)

// describeShapes maps each schema's name to its type's doc comment, which swag leaves out.
func describeShapes(dir string) (map[string]string, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	descriptions := map[string]string{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for _, declaration := range file.Decls {
			types, ok := declaration.(*ast.GenDecl)
			if !ok || types.Tok != token.TYPE || len(types.Specs) != 1 {
				continue
			}
			shape, ok := types.Specs[0].(*ast.TypeSpec)
			if !ok {
				continue
			}
			if name, ok := strings.CutPrefix(strings.TrimSpace(shape.Comment.Text()), "@name "); ok {
				text := strings.Join(strings.Fields(types.Doc.Text()), " ")
				descriptions[name] = strings.Replace(text, shape.Name.Name, name, 1)
			}
		}
	}
	return descriptions, nil
}
