package dlock_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

func run(t *testing.T, folder string, words ...string) string {
	t.Helper()
	command := exec.Command(words[0], words[1:]...)
	command.Dir = folder
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", words, err, output)
	}
	return string(output)
}

func TestTheGeneratedCodeIsUpToDate(t *testing.T) {
	folder := t.TempDir()
	run(t, ".", "internal/wire/generate.sh", folder)
	if string(must(os.ReadFile(folder+"/dlock.pb.go"))) != string(must(os.ReadFile("internal/wire/dlock.pb.go"))) {
		t.Fatal("dlock.proto has changed: run `go generate ./...`")
	}
}

func TestTheReadmeWorksInANewModule(t *testing.T) {
	folder := t.TempDir()
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(must(os.ReadFile("README.md")), -1)
	equal(t, len(blocks), 2)
	for i, name := range []string{"main.go", "main_test.go"} {
		is(t, os.WriteFile(filepath.Join(folder, name), blocks[i][1], 0o644), nil)
	}
	run(t, folder, "go", "mod", "init", "shop")
	run(t, folder, "go", "mod", "edit", "-replace", "dlock.example/dlock="+must(filepath.Abs(".")))
	run(t, folder, "go", "mod", "tidy")
	equal(t, run(t, folder, "go", "run", "."), "sold 10 left 0\n")
	run(t, folder, "go", "test", "-vet=off", ".")
}
