package flightfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// DateOrder settles dates such as 01/02/2001. Empty refuses those that are ambiguous.
type DateOrder string

// Set takes the value of a flag.
func (o *DateOrder) Set(text string) error {
	if text != "dmy" && text != "mdy" {
		return errors.New("use dmy or mdy")
	}
	*o = DateOrder(text)
	return nil
}

var (
	// A date, then perhaps a time of day, a half of the day and a zone.
	timeParts = regexp.MustCompile(
		`^(.+?)(?:(?:T|,? +)(\d{1,2}:\d\d)(:\d\d(?:[.,]\d+)?)? *([AP]M)? *(?:Z|UTC|GMT|(?:UTC|GMT)?([+-]\d\d):?(\d\d)?(?: UTC)?)?)?$`)
	weekday  = regexp.MustCompile(`^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*`)
	unixTime = regexp.MustCompile(`^\d{9,10}(\d{3})?$`)
)

// parseTime reads a time, which is UTC unless it gives an offset.
func parseTime(text string, order DateOrder) (time.Time, error) {
	if text == "" {
		return time.Time{}, errors.New("the time is missing")
	}
	at, err := spelledTime(strings.ToUpper(strings.Join(strings.Fields(text), " ")), order)
	switch {
	case errors.Is(err, errAmbiguous):
		return at, fmt.Errorf("the time %q could have the day or the month first: pass -dates dmy or -dates mdy", text)
	case err != nil:
		return at, fmt.Errorf("the time %q is not understood: write it as 2001-01-31T18:05:00Z, with a year of four digits", text)
	case at.UnixMilli() <= 0 || at.After(time.Now()):
		return at, fmt.Errorf("the time %q is not between 1970 and now, as a Kafka timestamp must be: check the year", text)
	}
	return at, nil
}

var (
	errAmbiguous = errors.New("ambiguous")
	errSpelling  = errors.New("unknown spelling")
)

func spelledTime(text string, order DateOrder) (time.Time, error) {
	if unixTime.MatchString(text) {
		number, err := strconv.ParseInt(text, 10, 64)
		if len(text) <= 10 {
			number *= 1000
		}
		return time.UnixMilli(number), err
	}
	parts := timeParts.FindStringSubmatch(text)
	if parts == nil {
		return time.Time{}, errSpelling
	}
	date, clock, seconds, half, zoneHours, zoneMinutes := parts[1], parts[2], parts[3], parts[4], parts[5], parts[6]
	day, err := parseDay(date, order)
	if err != nil || clock == "" {
		return day, err
	}
	layout := "15:04:05"
	if half != "" {
		layout = "3:04:05PM"
	}
	whole := day.Format(time.DateOnly+" ") + clock + cmp.Or(seconds, ":00") + half + cmp.Or(zoneHours, "+00") + cmp.Or(zoneMinutes, "00")
	return time.Parse(time.DateOnly+" "+layout+"-0700", whole)
}

func parseDay(text string, order DateOrder) (time.Time, error) {
	fields := strings.FieldsFunc(weekday.ReplaceAllString(text, ""), func(r rune) bool { return strings.ContainsRune(" -/.,", r) })
	plain := strings.Join(fields, " ")
	for _, layout := range []string{"2006 1 2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006"} {
		if day, err := time.Parse(layout, plain); err == nil {
			return day, nil
		}
	}
	dayFirst, dayErr := time.Parse("2 1 2006", plain)
	monthFirst, monthErr := time.Parse("1 2 2006", plain)
	switch {
	case order == "mdy":
		return monthFirst, monthErr
	case order == "dmy" || monthErr != nil || strings.Contains(text, "."): // Dots are the European way.
		return dayFirst, dayErr
	case dayErr != nil || dayFirst.Equal(monthFirst):
		return monthFirst, nil
	default:
		return time.Time{}, errAmbiguous
	}
}
