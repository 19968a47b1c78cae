// There is no Go code here. This file keeps ./... out of node_modules, where some packages ship Go sources.
module iggy-gateway/tests/programs

go 1.26.0
