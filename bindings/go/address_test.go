package dlock_test

import (
	"os"
	"strings"
	"testing"

	"dlock.example/dlock"
)

func TestAnAddressMayBeTypedLoosely(t *testing.T) {
	url := os.Getenv("DLOCK_URL")
	for _, typed := range []string{"", " \n", " " + url + "\r\n", "UNIX" + url[4:], strings.Replace(url, ".sock", "%2Esock", 1)} {
		is(t, connect(t, typed).Ping(background), nil)
	}
}

func TestABadAddressNamesTheRemedyAndNoPassword(t *testing.T) {
	for url, remedy := range map[string]string{
		"redis://localhost:6379/2":                             "dlock agent --backend 'redis://localhost:6379/2'",
		"REDIS://app:s3cret@localhost?lease=5s":                "--backend 'redis://app:PASSWORD@localhost?lease=5s'",
		"rediss://:s3@c/r?e,t:s3@localhost":                    "--backend 'rediss://:PASSWORD@localhost'",
		"zk://s3cret@localhost":                                "--backend 'zk://PASSWORD@localhost'",
		"redis+sentinel://h/m?sentinel_password=a&s3&lease=2s": "h/m?sentinel_password=PASSWORD&lease=2s'",
		"redis+sentinel://h/m?Sentinel_Password=s3@s3":         "dlock agent --backend",
		"redis://h/'$(id)\x1b":                                 `'redis://h/'\''$(id)�'`,
		"local://":                                             "--backend 'local://'",
		"http://app:s3cret@localhost":                          "unix://",
		"app:s3cret@localhost":                                 "unix://",
		"unix://relative.sock":                                 "absolute",
		"unix:///a.sock?password=s3cret":                       "no options",
		"unix:///" + strings.Repeat("a", 200):                  "107 bytes",
	} {
		_, err := dlock.New(url)
		is(t, err, dlock.ErrInvalid)
		if !strings.Contains(err.Error(), remedy) || strings.Contains(err.Error(), "s3") {
			t.Errorf("%q: %v", url, err)
		}
	}
}
