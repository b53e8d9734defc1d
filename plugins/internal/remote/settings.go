package remote

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// DecodeSettings reads a profile's settings, and words a wrong type for whoever wrote the config.
func DecodeSettings(profile string, settings json.RawMessage, into any) error {
	if len(settings) == 0 {
		return nil
	}
	err := json.Unmarshal(settings, into)
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	want := map[reflect.Kind]string{
		reflect.String: "text, in quotes", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Map: "an object", reflect.Struct: "an object",
	}[wrong.Type.Kind()]
	if want == "" {
		want = "a whole number in its range"
	}
	// The path also names the Go structs that are embedded on the way.
	return fmt.Errorf("cloudWorkers.profiles.%s.settings.%s must be %s", profile, strings.TrimPrefix(wrong.Field, "Machine."), want)
}
