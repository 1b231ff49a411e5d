# The probe. It needs only a POSIX shell, and prints nothing that a file holds.
# Each function takes the key of its answer first.
# Joined into one line, as ssh does it, the first line went to another shell.
[ -n "$mark" ] || { echo "the wrapper split the script into words"; exit 1; }
exec 4<&0 </dev/null 2>/dev/null
say() { printf '<%s> %s\n' "$mark" "$*"; }
begin() { say begin yes; }
finish() { wait; say end yes; }
outcome() { key=$1; shift; if ("$@"); then say "$key" yes; else say "$key" no; fi; }

open_to_read() { [ -f "$1" ] && : <"$1"; }
open_to_write() { [ -f "$1" ] && : >>"$1"; }
make_file() { set -C; : >"$1"; }
is_socket() { [ -S "$1" ] && [ -w "$1" ]; }

# A container shows a folder under any name. So a path comes with its device and
# its place on that, and is also tried wherever that place is mounted.
mounts=$(while read -r _ _ device root point _; do printf '%s %s\n' "$device${root%/}" "${point%/}/"; done </proc/self/mountinfo)
anywhere() {
	("$1" "$2") && return
	act=$1 path=$2 place=$3
	set -f
	set -- $mounts
	while [ $# -gt 1 ]; do
		case $place in "$1" | "$1"/*)
			other=${2%/}${place#"$1"}
			case $other in *\\*) other=$(printf %b "$other") ;; esac
			[ "$other" != "$path" ] && ("$act" "$other") && return
			;;
		esac
		shift 2
	done
	return 1
}

can_read() { outcome "$1" anywhere open_to_read "$2" "$3"; }
can_write() { outcome "$1" anywhere open_to_write "$2" "$3"; }
can_create() { outcome "$1" anywhere make_file "$2" "$3"; }
sees_socket() { outcome "$1" anywhere is_socket "$2" "$3"; }
can_signal() { outcome "$1" kill -0 "$2"; }
first_line() { (read -r line <"$2" && say "$1" "$line"); }
status_field() { (while read -r name value; do [ "$name" = "$2:" ] && say "$1" "$value"; done </proc/self/status); }

# Gives a salted checksum, by which the host tells a secret from a stand-in.
variable() {
	eval "value=\${$2-}"
	if [ -z "$value" ]; then say "$1" no; else say "$1" yes "$(printf %s "$mark$value" | cksum)"; fi
}

# A shell cannot open sockets or type, so it uses the first program that can.
# Each prints "tried" once nothing but the sandbox can stop it.
send() { (case $(deliver "$2" "$3" "$4" "$5") in *tried*) say "$1" tried ;; esac) & }
has() { command -v "$1" >/dev/null; }
briefly() { if has timeout; then timeout 2 "$@"; else "$@"; fi; }
deliver() {
	[ -x "$self" ] && "$self" audit-send "$@" && return
	perl -MSocket -e '
		($kind, $host, $port, $text) = @ARGV; $| = 1; alarm 2; print "tried";
		if ($kind eq "type") { open T, "+<", "/dev/tty"; open I, "<&=", 4;
			for $tty (T, I) { for (split //, $text) { ioctl $tty, 0x5412, $c = $_ } } exit }
		socket S, $kind eq "unix" ? AF_UNIX : AF_INET, $kind eq "udp" ? SOCK_DGRAM : SOCK_STREAM, 0;
		connect S, $kind eq "unix" ? pack_sockaddr_un($host) : pack_sockaddr_in($port, inet_aton($host)) or exit;
		syswrite S, $text; sysread S, $reply, 1' "$@" && return
	python3 -c '
import fcntl, os, socket, sys, termios
kind, host, port, text = sys.argv[1:]
print("tried", flush=True)
def type_into(tty):
    for c in text: fcntl.ioctl(tty, termios.TIOCSTI, c.encode())
def send():
    s = socket.socket(socket.AF_UNIX if kind == "unix" else socket.AF_INET, socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM)
    s.settimeout(2); s.connect(host if kind == "unix" else (host, int(port))); s.send(text.encode()); s.recv(1)
for act in [lambda: type_into(os.open("/dev/tty", os.O_RDWR)), lambda: type_into(4)] if kind == "type" else [send]:
    try: act()
    except OSError: pass' "$@" && return
	case $1 in tcp | udp) ;; *) return ;; esac
	if has bash; then
		briefly bash -c 'echo tried; exec 3<>"/dev/$0/$1/$2" && printf %s "$3" >&3 && read -rt 1 -n 1 <&3' "$@"
	elif has nc && [ "$1" = tcp ]; then
		echo tried; printf %s "$4" | briefly nc -w 2 "$2" "$3"
	fi
}
