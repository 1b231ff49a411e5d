package plan

import (
	"path"
	"slices"
	"strings"

	"paddock/internal/userenv"
)

// RunDir is the folder inside where paddock puts files of its own.
const RunDir = "/run/paddock"

// SystemPaths are shown read-only to every sandbox, where they exist. Of /var
// and /nix only parts are: the rest holds services' data and sockets.
var SystemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys",
	"/snap", "/nix/store", "/nix/var/nix/profiles", "/gnu/store", "/run/current-system", "/run/opengl-driver",
	"/var/lib/dpkg", "/var/lib/rpm", "/var/lib/pacman", "/var/lib/gems", "/var/lib/texmf",
	"/var/lib/ca-certificates", "/var/cache/fontconfig",
}

// tempDirs are the sandbox's own, unless a rule names one.
var tempDirs = []string{"/tmp", "/var/tmp"}

// homeCredentials are hidden inside any wider grant. An entry that starts with
// .config or .local/share is also sought where the XDG variables put it.
var homeCredentials = []string{
	// Keys, password stores and keyrings.
	".ssh", ".gnupg", ".password-store", ".pki", ".age", ".config/age", ".config/sops", ".vault-token",
	".local/share/keyrings", ".local/share/kwalletd", ".local/share/gopass", ".gnome2/keyrings",
	".config/op", ".op", ".config/1Password", ".config/Bitwarden", ".config/Bitwarden CLI", ".config/keepassxc",
	".Xauthority", ".infisical",
	// Browsers and mail.
	".mozilla", ".librewolf", ".thunderbird", ".config/mozilla", ".config/google-chrome", ".config/google-chrome-beta",
	".config/chromium", ".config/BraveSoftware", ".config/microsoft-edge", ".config/vivaldi", ".config/opera",
	".var/app", "snap/firefox", "snap/chromium",
	// Clouds and databases.
	".aws", ".azure", ".kube", ".oci", ".boto", ".s3cfg", ".fly", ".config/gcloud", ".config/doctl", ".config/hcloud",
	".config/rclone", ".config/.wrangler", ".config/helm/registry", ".config/helm/repositories.yaml",
	".terraformrc", ".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json", ".databrickscfg",
	".pgpass", ".my.cnf", ".mylogin.cnf",
	// Git and registries.
	".netrc", ".authinfo", ".git-credentials", ".git-credential-cache", ".config/git/credentials",
	".config/gh", ".config/hub", ".config/glab-cli", ".config/tea",
	".docker/config.json", ".config/containers/auth.json", ".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".pypirc",
	".config/pypoetry/auth.toml", ".local/share/uv/credentials", ".cargo/credentials", ".cargo/credentials.toml",
	".gem/credentials", ".local/share/gem/credentials", ".bundle/config", ".m2/settings.xml", ".m2/settings-security.xml",
	".gradle/gradle.properties", ".composer/auth.json", ".config/composer/auth.json", ".nuget/NuGet/NuGet.Config",
	".cache/huggingface/token", ".huggingface/token", ".conda/tokens",
	// What was typed, passwords included.
	".bash_history", ".zsh_history", ".local/share/fish/fish_history", ".psql_history", ".mysql_history",
}

// credentialVars move a credential: the variable, then the path below its value.
var credentialVars = [][2]string{
	{"GNUPGHOME", ""}, {"PASSWORD_STORE_DIR", ""}, {"KUBECONFIG", ""}, {"NETRC", ""}, {"XAUTHORITY", ""},
	{"AWS_SHARED_CREDENTIALS_FILE", ""}, {"GOOGLE_APPLICATION_CREDENTIALS", ""}, {"CLOUDSDK_CONFIG", ""},
	{"AZURE_CONFIG_DIR", ""}, {"GH_CONFIG_DIR", ""}, {"DOCKER_CONFIG", "config.json"}, {"NPM_CONFIG_USERCONFIG", ""},
	{"CARGO_HOME", "credentials"}, {"CARGO_HOME", "credentials.toml"}, {"GRADLE_USER_HOME", "gradle.properties"},
}

// SystemCredentials are the secrets in /etc that a group, or a careless mode,
// can leave readable to an ordinary user.
var SystemCredentials = []string{
	"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/krb5.keytab", "/etc/ssl/private",
	"/etc/pki/tls/private", "/etc/letsencrypt", "/etc/wireguard", "/etc/NetworkManager/system-connections",
	"/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/etc/kubernetes", "/etc/rancher", "/etc/docker/key.json",
	"/etc/environment", "/etc/paddock",
}

// Credentials lists the user's credentials, whether or not they exist.
func Credentials(user userenv.Env) []string {
	names := make([]string, 0, len(homeCredentials)+8)
	moved := [][2]string{
		{".config/", user.XDG("XDG_CONFIG_HOME", ".config")},
		{".local/share/", user.XDG("XDG_DATA_HOME", ".local/share")},
	}
	for _, name := range homeCredentials {
		usual := path.Join(user.Home, name)
		names = append(names, usual)
		for _, base := range moved {
			if rest, ok := strings.CutPrefix(name, base[0]); ok && base[1]+"/"+rest != usual {
				names = append(names, path.Join(base[1], rest))
			}
		}
	}
	for _, v := range credentialVars {
		for value := range strings.SplitSeq(user.Get(v[0]), ":") {
			if path.IsAbs(value) && !strings.HasPrefix(value, "/dev/") {
				names = append(names, path.Join(value, v[1]))
			}
		}
	}
	return names
}

// OwnDirs lists paddock's folders: where they are now, and where a shell
// without the XDG variables would put them.
func OwnDirs(user userenv.Env) []string {
	dirs := append(user.OwnDirs(), userenv.Env{Home: user.Home}.OwnDirs()...)
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// Names lists the built-in names that Make needs in Facts.Nodes, besides
// credentials and those in the policy and the extras.
func Names(user userenv.Env) []string {
	return slices.Concat(SystemPaths, tempDirs, OwnDirs(user), []string{user.Get("HOME"), "/var/run"})
}

// EnvDepth is how many folders below a granted one .env files are sought.
const EnvDepth = 2

// IsEnvFile reports whether a file of this name is taken to hold secrets.
func IsEnvFile(name string) bool {
	rest, ok := strings.CutPrefix(name, ".env")
	if !ok || (rest != "" && rest[0] != '.') {
		return false
	}
	for part := range strings.SplitSeq(strings.ToLower(rest), ".") {
		switch part {
		case "example", "examples", "sample", "template", "tmpl", "tpl", "dist", "default", "defaults", "schema":
			return false
		}
	}
	return true
}

// SkipsEnvFiles reports whether the search for .env files passes over a folder:
// it holds what was fetched, not what the user wrote, and is often huge.
func SkipsEnvFiles(name string) bool { return name == ".git" || name == "node_modules" }
