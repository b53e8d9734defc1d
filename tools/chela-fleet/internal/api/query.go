package api

import (
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// parameters returns a request's fields by their names in JSON, which a query uses too.
func parameters(request reflect.Value) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for _, field := range reflect.VisibleFields(request.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = request.FieldByIndex(field.Index)
		}
	}
	return fields
}

// EncodeQuery returns a request as the parameters of a query.
func EncodeQuery(request any) string {
	query := url.Values{}
	for name, field := range parameters(reflect.ValueOf(request)) {
		if field.IsZero() {
			continue
		}
		switch value := field.Interface().(type) {
		case []string:
			query[name] = value
		case time.Time:
			query.Set(name, value.Format(time.RFC3339Nano))
		default:
			query.Set(name, fmt.Sprint(value))
		}
	}
	return query.Encode()
}

// DecodeQuery fills the request that into points to. It refuses a parameter that it does not know,
// since a filter that is ignored gives a wrong answer.
func DecodeQuery(rawQuery string, into any) error {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return Invalid("the query cannot be read: %v", err)
	}
	fields := parameters(reflect.ValueOf(into).Elem())
	for name, values := range query {
		field, known := fields[name]
		switch {
		case !known:
			return Invalid("there is no parameter %.40q; this route takes %v", name, slices.Sorted(maps.Keys(fields)))
		case field.Kind() == reflect.Slice:
			field.Set(reflect.ValueOf(slices.DeleteFunc(values, func(value string) bool { return value == "" })))
		case len(values) > 1:
			return Invalid("%s is given twice", name)
		case values[0] != "":
			if want := setParameter(field, values[0]); want != "" {
				return Invalid("%s is %.40q; want %s", name, values[0], want)
			}
		}
	}
	return nil
}

// setParameter returns what the text should have been, or "".
func setParameter(field reflect.Value, text string) (want string) {
	switch field.Kind() {
	case reflect.String:
		field.SetString(text)
	case reflect.Bool:
		value, err := strconv.ParseBool(text)
		if field.SetBool(value); err != nil {
			return "true or false"
		}
	case reflect.Int, reflect.Int64:
		value, err := strconv.ParseInt(text, 10, 64)
		if field.SetInt(value); err != nil {
			return "a whole number"
		}
	default:
		value, err := time.Parse(time.RFC3339, text)
		if field.Set(reflect.ValueOf(value)); err != nil {
			return "an RFC 3339 time"
		}
	}
	return ""
}
