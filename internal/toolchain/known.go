package toolchain

// manager is a folder that holds whole toolchains and no credential, and so is
// shown as one once PATH leads into it.
type manager struct {
	// dirs are where it usually is, from home; variable can move it.
	dirs     []string
	variable string
	// program is a command that uses it from outside, as uv does its Pythons.
	program string
	// also are the files in home that choose its versions.
	also []string
	// versions are patterns for its installations of Node, where npm keeps tokens.
	versions []string
	// rehash is a script that takes a lock in the folder and rewrites its shims.
	rehash string
}

var managers = []manager{
	{dirs: []string{".nvm", ".config/nvm"}, variable: "NVM_DIR", also: []string{".nvmrc"}, versions: []string{"versions/node/*"}},
	{dirs: []string{".local/share/fnm", ".fnm"}, variable: "FNM_DIR", versions: []string{"node-versions/*/installation"}},
	{dirs: []string{".volta"}, variable: "VOLTA_HOME"},
	{dirs: []string{".nodenv"}, variable: "NODENV_ROOT", program: "nodenv", also: []string{".node-version"}, rehash: "libexec/nodenv-rehash"},
	{dirs: []string{".bun/bin"}, also: []string{".bun/install/global"}},
	{dirs: []string{".local/share/pnpm"}, variable: "PNPM_HOME"},
	{dirs: []string{".local/share/mise"}, variable: "MISE_DATA_DIR", program: "mise", versions: []string{"installs/node/*"},
		also: []string{".tool-versions", ".local/state/mise/trusted-configs"}},
	{dirs: []string{".asdf"}, variable: "ASDF_DATA_DIR", program: "asdf", also: []string{".tool-versions", ".asdfrc"},
		versions: []string{"installs/nodejs/*"}},
	{dirs: []string{".pyenv"}, variable: "PYENV_ROOT", program: "pyenv", also: []string{".python-version"}, rehash: "libexec/pyenv-rehash"},
	{dirs: []string{".local/share/uv/python"}, variable: "UV_PYTHON_INSTALL_DIR", program: "uv"},
	{dirs: []string{".local/share/uv/tools"}},
	{dirs: []string{".local/share/pipx", ".local/pipx"}, variable: "PIPX_HOME"},
	{dirs: []string{".rbenv"}, variable: "RBENV_ROOT", program: "rbenv", also: []string{".ruby-version"}, rehash: "libexec/rbenv-rehash"},
	{dirs: []string{"miniconda3", "anaconda3", "miniforge3", "micromamba"}, variable: "MAMBA_ROOT_PREFIX"},
	{dirs: []string{".rvm"}},
	{dirs: []string{".rustup"}, variable: "RUSTUP_HOME", program: "rustup"},
	{dirs: []string{".sdkman"}, variable: "SDKMAN_DIR"},
	{dirs: []string{".jenv"}, rehash: "libexec/jenv-rehash"},
	{dirs: []string{".goenv"}, variable: "GOENV_ROOT", rehash: "libexec/goenv-rehash"},
	{dirs: []string{".linuxbrew", "/home/linuxbrew/.linuxbrew"}, variable: "HOMEBREW_PREFIX"},
	{dirs: []string{".ghcup"}},
	{dirs: []string{".opam"}, variable: "OPAMROOT"},
	{dirs: []string{".pixi/bin"}, also: []string{".pixi/envs"}},
}

// homeVars name a toolchain that PATH need not lead to.
var homeVars = []string{"GOROOT", "JAVA_HOME", "MAVEN_HOME", "M2_HOME", "GRADLE_HOME", "DOTNET_ROOT", "VIRTUAL_ENV", "CONDA_PREFIX"}

// prefixMarks tell that the folder above a bin folder is an installation, and not
// a project that happens to have one.
var prefixMarks = []string{
	"pyvenv.cfg", "conda-meta", "pkg/tool", "lib/node_modules", "lib/rustlib", "lib/ruby", "lib/modules", "lib/rt.jar",
	"jre/lib", "bin/m2.conf", "init.d/readme.txt", "specifications", "Cellar", "bin/python3",
}

// prefixParts are shown beside any other bin folder.
var prefixParts = []string{"lib", "lib64", "libexec", "share", "include"}

// prefixCredentials may lie in an installation, and hold a registry's token.
var prefixCredentials = []string{
	"etc/npmrc", ".npmrc", ".condarc", "condarc", "pip.conf", ".netrc", ".env", "credentials", "credentials.toml", "etc/homebrew/brew.env",
}

// personalDirs, from home, hold much besides tools, and are never shown whole.
var personalDirs = []string{
	".local", ".local/share", ".local/state", ".config", ".cache", ".cargo", ".docker", ".gem", "go",
	"Desktop", "Documents", "Downloads",
}

// sharedDirs are the like outside home.
var sharedDirs = []string{"/tmp", "/var", "/var/tmp", "/var/lib", "/run", "/mnt", "/media", "/srv", "/home", "/root"}
