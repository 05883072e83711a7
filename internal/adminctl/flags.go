package adminctl

import (
	"errors"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"paddock/internal/paths"
	"paddock/internal/tool"
)

var errEmpty = errors.New("it is empty")

func setSwitch(target **bool) func(string) error {
	return func(text string) error {
		on, err := strconv.ParseBool(text)
		if err != nil {
			return errors.New("it must be true or false")
		}
		*target = &on
		return nil
	}
}

// setText refuses an empty value, so that an unset shell variable never means "any".
func setText(target *string) func(string) error {
	return func(text string) error {
		if *target = text; text == "" {
			return errEmpty
		}
		return nil
	}
}

func appendText(target *[]string) func(string) error {
	return func(text string) error {
		*target = append(*target, "")
		return setText(&(*target)[len(*target)-1])(text)
	}
}

// appendList takes entries that are separated by commas.
func appendList(list *[]string) func(string) error {
	return func(text string) error {
		for entry := range strings.SplitSeq(text, ",") {
			if entry = strings.TrimSpace(entry); entry == "" {
				return errors.New("an entry is empty")
			}
			*list = append(*list, entry)
		}
		return nil
	}
}

func setDuration(target **durationpb.Duration, text string) error {
	d, err := tool.ParseDuration(text)
	*target = durationpb.New(d)
	return err
}

func appendPath(list *[]string) func(string) error {
	return func(text string) error {
		if text == "" {
			return errEmpty
		}
		path, err := paths.Abs(text)
		*list = append(*list, path)
		return err
	}
}
