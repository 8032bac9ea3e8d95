// Reads Kubernetes manifests on stdin as strictly as the API server does, and prints them as a JSON
// array. An unknown kind or field, a field given twice and a value of the wrong type are errors.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	strict "sigs.k8s.io/json"
	convert "sigs.k8s.io/yaml"
)

func decode(document []byte) (any, error) {
	text, err := convert.YAMLToJSONStrict(document)
	if err != nil {
		return nil, err
	}
	var kind meta.TypeMeta
	if err := json.Unmarshal(text, &kind); err != nil {
		return nil, err
	}
	object, known := map[string]any{
		"apps/v1 DaemonSet":  &apps.DaemonSet{},
		"apps/v1 Deployment": &apps.Deployment{},
		"v1 ConfigMap":       &core.ConfigMap{},
	}[kind.APIVersion+" "+kind.Kind]
	if !known {
		return nil, fmt.Errorf("unknown kind %s %s", kind.APIVersion, kind.Kind)
	}
	faults, err := strict.UnmarshalStrict(text, object)
	return object, errors.Join(append(faults, err)...)
}

func main() {
	var objects []any
	documents := yaml.NewYAMLReader(bufio.NewReader(os.Stdin))
	for {
		document, err := documents.Read()
		if err == io.EOF {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		object, err := decode(document)
		if err != nil {
			log.Fatal(err)
		}
		objects = append(objects, object)
	}
	if err := json.NewEncoder(os.Stdout).Encode(objects); err != nil {
		log.Fatal(err)
	}
}
