// From a URL to the agent's socket. No message made here contains a password.

package dlock

import (
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// DefaultURL is the agent's address when neither [New] nor DLOCK_URL names one.
const DefaultURL = "unix:///run/dlock/agent.sock"

const maxSocketPath = 107

var serverSchemes = []string{
	"redis", "rediss", "redis+sentinel", "rediss+sentinel", "redlock", "zk", "local",
}

func socketPath(address string) (string, error) {
	for _, fallback := range []string{os.Getenv("DLOCK_URL"), DefaultURL} {
		if strings.TrimSpace(address) == "" {
			address = fallback
		}
	}
	scheme, rest, found := strings.Cut(strings.TrimSpace(address), "://")
	scheme = strings.ToLower(scheme)
	if found && slices.Contains(serverSchemes, scheme) {
		return "", newError(ErrInvalid, "this is a server's URL, and a Go client talks to an agent: "+
			"run `dlock agent --backend %s`, and give the client the agent's address (by default %s)",
			shellWord(scheme+"://"+withoutPasswords(rest)), DefaultURL)
	}
	if !found || scheme != "unix" || !strings.HasPrefix(rest, "/") {
		return "", newError(ErrInvalid,
			"an agent's address is unix:// and the absolute path of its socket, as in %s", DefaultURL)
	}
	if strings.Contains(rest, "?") {
		return "", newError(ErrInvalid,
			"an agent's address takes no options: put them in the agent's --backend URL")
	}
	path, err := url.PathUnescape(rest)
	if err != nil {
		path = rest
	}
	if len(path) > maxSocketPath || strings.ContainsRune(path, 0) {
		return "", newError(ErrInvalid,
			"a socket's path is at most %d bytes, none of them NUL: choose another", maxSocketPath)
	}
	return path, nil
}

var (
	secretOption = regexp.MustCompile(`(?i)[?&][^?&=]*pass(word)?\s*=`)
	publicOption = regexp.MustCompile(
		`(?i)&(lease|max_lease|namespace|layout|failover|tls\w*|sentinel_user|\w*password_file)=[^&]*`)
)

// withoutPasswords takes a URL's part after "://". People leave '@', '/', '?' and '&' unescaped in
// passwords, so whatever could belong to one goes.
func withoutPasswords(rest string) string {
	at := strings.LastIndexByte(rest, '@')
	if secret := secretOption.FindStringIndex(rest); secret != nil {
		if at > secret[0] {
			return "..."
		}
		public := publicOption.FindAllString(rest[secret[1]:], -1)
		rest = rest[:secret[1]] + "PASSWORD" + strings.Join(public, "")
	}
	if at < 0 {
		return rest
	}
	user := rest[:strings.IndexByte(rest[:at], ':')+1]
	return user + "PASSWORD" + rest[at:]
}

func shellWord(text string) string {
	printable := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
	return "'" + strings.ReplaceAll(printable, "'", `'\''`) + "'"
}
